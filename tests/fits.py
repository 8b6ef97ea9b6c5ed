"""Fits without a JVM. With a small maxMemoryInMB they take the distributed path, over partitions held in lists."""

import pickle
from itertools import pairwise

import numpy as np
import pyarrow as pa

from sparkcart.learn.fitting import check_settings, fit_grid
from sparkcart.learn.ledger import Ledger
from sparkcart.learn.table.plan import Input, Plan
from sparkcart.learn.table.store import BUCKET, Block
from sparkcart.settings import ClassifierSettings, RegressorSettings
from sparkcart.tree.schema import Feature, Kind, Target

ROLES = {
    "label": "label_col",
    "weight": "weight_col",
    "frequency": "frequency_col",
    "fold": "fold_col",
    "group": "group_col",
    "held": "validation_indicator_col",
}


def copied(value):
    return pickle.loads(pickle.dumps(value))


class ListStore:
    cores = fan_in = 2

    @property
    def holds_references(self):
        return len(self.partitions) % 2 == 1  # so that tests meet both kinds

    def __init__(self, partitions, labels):
        self.partitions, self.labels = partitions, labels

    def _run(self, label, reads, task):
        self.labels.append(label)
        task, emitted, notes = copied(task), [], []
        for partition in self.partitions:
            emitted.append([])
            items = (item if reads is None else Block({name: item[name] for name in reads}) for item in partition)
            notes.append(copied(task(items, lambda block: emitted[-1].append(copied(block)))))
        return emitted, notes

    def reduce(self, label, reads, task, merge):
        return merge(self._run(label, reads, task)[1])

    def rebuild(self, label, reads, task, writes, merge):
        emitted, notes = self._run(label, reads, task)
        return ListStore(emitted, self.labels), merge(notes)

    def pack(self, task, writes, merge):
        return self.rebuild("read", None, task, writes, merge)

    def exchange(self, reads, task, writes, buckets):
        blocks = [block for partition in self._run("exchange", reads, task)[0] for block in partition]
        return ListStore([[b for b in blocks if b[BUCKET] == bucket] for bucket in range(buckets)], self.labels)

    def collect(self, reads):
        self.labels.append("collect")
        return [block for partition in self.partitions for block in partition]

    def release(self):
        pass


def describe(field, settings):
    kind = field.type
    if pa.types.is_decimal(kind):
        ranked = kind.precision > 18
        feature = Feature(field.name, Kind.EXACT, f"decimal({kind.precision},{kind.scale})")
        return Input(feature, "x" + field.name, scale=kind.scale, ranked=ranked)
    tests = {
        (Kind.FLOAT, "double"): pa.types.is_floating,
        (Kind.EXACT, "bigint"): pa.types.is_integer,
        (Kind.DATE, "date"): pa.types.is_date,
        (Kind.TIMESTAMP, "timestamp"): pa.types.is_timestamp,
        (Kind.NOMINAL, "boolean"): pa.types.is_boolean,
    }
    kind, dtype = next((found for found, test in tests.items() if test(kind)), (Kind.NOMINAL, "string"))
    levels = tuple(settings.ordinal_cols.get(field.name, ()))
    kind = Kind.ORDINAL if levels else Kind.NOMINAL if field.name in settings.categorical_cols else kind
    optional = dtype == "string" and not levels and settings.features_cols is None
    return Input(Feature(field.name, kind, dtype, levels), "x" + field.name, is_default_text=optional)


def prepared(table, regression=False, partitions=3, passes=None, **given):
    """The raw table, plan and settings of a fit. `passes` is a list that receives each pass's label."""
    table = table if isinstance(table, pa.Table) else pa.Table.from_pandas(table, preserve_index=False)
    settings = (RegressorSettings if regression else ClassifierSettings).parse(given)
    roles = {role: getattr(settings, name) for role, name in ROLES.items() if getattr(settings, name)}
    others = [name for name in table.column_names if name not in {*roles.values(), *settings.exclude_cols}]
    inputs = tuple(describe(table.field(name), settings) for name in settings.features_cols or others)
    target = Target(settings.label_col, describe(table.field(settings.label_col), settings).feature.dtype)
    plan = Plan(inputs, target, regression, roles)
    check_settings(plan, settings)
    sources = {column.source: column.feature.name for column in inputs} | roles
    renamed = pa.table({source: table[name] for source, name in sources.items()})
    ends = np.linspace(0, len(table), partitions + 1).astype(int)
    parts = [renamed.slice(start, stop - start).to_batches(10_000) for start, stop in pairwise(ends)]
    return ListStore(parts, [] if passes is None else passes), plan, settings


def fit_table(table, regression=False, **given):
    raw, plan, settings = prepared(table, regression, **given)
    return fit_grid(raw, plan, [settings], Ledger())[0]
