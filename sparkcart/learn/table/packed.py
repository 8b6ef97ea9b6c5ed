"""A table read once and made ready to grow on, with all that the read settled about it."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sparkcart.errors import SparkCartError
from sparkcart.learn.growth.draft import Draft, root
from sparkcart.learn.growth.levels import Table
from sparkcart.learn.growth.memory import MemoryTable
from sparkcart.learn.ledger import Ledger, log
from sparkcart.learn.search.rules import CRITERIA, FIRST, LSD, TIE, Rules
from sparkcart.learn.table import placing
from sparkcart.learn.table.census import Census, merged_census
from sparkcart.learn.table.columns import Columns, resolve_columns
from sparkcart.learn.table.encoding import Encoder
from sparkcart.learn.table.hand_off import TaskHandOff
from sparkcart.learn.table.outcome import Outcome, check_classes, resolve_outcome
from sparkcart.learn.table.packing import pack, raw_fields
from sparkcart.learn.table.passes import StoredTable
from sparkcart.learn.table.plan import FREQUENCY, WEIGHT, Plan
from sparkcart.learn.table.store import RawTable
from sparkcart.learn.table.validation import Validation, resolve_validation
from sparkcart.names import input_position
from sparkcart.settings import Settings
from sparkcart.tree.schema import Feature, Kind

GUARDED_ABOVE = 32  # levels
_DRIVER_SHARE = 0.8  # of the budget: unlike a task, the driver keeps a third copy of the codes
_SENT_UP_TO = 160 << 20  # bytes; a larger table may not pass through a default driver's JVM
_STATISTICS = 256 << 20, 1 << 30  # bytes in one pass: between these sizes, half the budget


@dataclass(frozen=True)
class Packed:
    table: Table
    census: Census
    columns: Columns
    outcome: Outcome
    validation: Validation
    repeats: float  # rows found to repeat another
    plan: Plan
    ledger: Ledger

    def for_settings(self, settings: Settings) -> "Packed":
        """The same table under other priors and costs."""
        return replace(self, outcome=resolve_outcome(self.plan.target, settings, self.census))

    def root(self, seed: int) -> Draft:
        centre = self.census.label_sum / self.census.weight / self.outcome.scale
        return root(
            self.census.rows, self.census.stored * max(self.validation.folds * bool(self.repeats), 1), centre, seed
        )

    def rules(self, settings: Settings) -> Rules:
        criterion, classes = CRITERIA[settings.impurity], len(self.outcome.present)
        min_leaf = self._rows(settings.min_instances_per_node or max(5, int(self.census.rows // 100_000)))
        direction = directions(settings, self.columns.features)
        if direction.any() and classes > 2:
            raise SparkCartError(f"monotone needs a regression or two classes, but the label has {classes} classes.")
        levels = self.columns.level_counts
        weighed = self.repeats or {WEIGHT, FREQUENCY} & self.plan.roles.keys()
        return Rules(
            criterion=criterion,
            width=FIRST + (2 if criterion == LSD else classes),
            unit=not weighed and bool((self.outcome.growing_factors == 1).all()),
            min_leaf=min_leaf,
            min_split=self._rows(settings.min_instances_per_split or 2 * min_leaf),
            min_gain=settings.min_info_gain / self.outcome.scale / self.outcome.scale,
            min_weight=float(settings.min_weight_fraction_per_node * self.census.weight * (1 - TIE)),
            learn_missing=settings.missing == "learn",
            surrogates=min(settings.max_surrogates, len(levels) - 1) if settings.missing == "surrogate" else 0,
            runner_ups=min(settings.max_runner_ups, len(levels) - 1),
            sampled_cuts=int(min(settings.max_candidates or 0, self.census.stored)),
            positive=self.outcome.positive,
            constrained=bool(direction.any() or settings.min_weight_fraction_per_node),
            class_factors=self.outcome.growing_factors,
            levels=levels,
            is_float=self.columns.is_float,
            guarded=(levels > GUARDED_ABOVE) & settings.guard_many_levels,
            direction=direction,
        )

    def _rows(self, limit: float) -> float:
        return float(limit if limit >= 1 else np.ceil(limit * self.census.rows * (1 - TIE)))


def directions(settings: Settings, features: tuple[Feature, ...]) -> np.ndarray:
    """Each column's `monotone` direction. Raises where the promise cannot be kept."""
    found = np.zeros(len(features), np.int8)
    for name, direction in settings.monotone.items():
        column = input_position(name, (feature.name for feature in features), "monotone")
        if features[column].kind is Kind.NOMINAL:
            raise SparkCartError(f"monotone names {name!r}, whose levels have no order. Give one in ordinalCols.")
        found[column] = direction
    if found.any() and settings.missing == "surrogate" and settings.max_surrogates:
        raise SparkCartError(
            "monotone cannot be kept with missing='surrogate': as another column's surrogate, a monotone column "
            "could send a row either way. Use missing='learn'."
        )
    return found


def pack_table(raw_table: RawTable, plan: Plan, settings: Settings, exact: list[int], ledger: Ledger) -> Packed:
    """`exact` lists the inputs that maxBins does not apply to."""
    ledger.progress("Reading the table", 0.0)
    with ledger.phase("read"):
        raw, census = raw_table.pack(partial(pack, plan), raw_fields(plan), merged_census)
        _check(plan, census)
        outcome = resolve_outcome(plan.target, settings, census)
        validation = resolve_validation(settings, census)
        columns = resolve_columns(plan, census, raw, settings.max_bins, exact)
    for name, reason in columns.excluded.items():
        log.info("Left out column %r: %s.", name, reason)
    if census.unlabelled:
        log.warning("Left out %s rows whose label %r is null or NaN.", f"{census.unlabelled:,.0f}", plan.target.name)
    ledger.progress(f"Read {census.rows:,.0f} rows and {len(columns.kept)} input columns", 0.3)

    classes = {outcome.target.classes[k]: i for i, k in enumerate(outcome.present)} if not plan.regression else {}
    encoder = Encoder(plan, columns.kept, columns.levels, columns.grid_edges, classes, outcome.scale, validation.given)
    budget = int(settings.max_memory_in_mb * 2**20)
    task_rows = max(budget // plan.row_bytes, 1)
    table: Table
    with ledger.phase("encode"):
        if census.stored * plan.row_bytes <= min(
            _DRIVER_SHARE * budget, np.inf if raw.holds_references else _SENT_UP_TO
        ):
            records, repeats = placing.collected(raw, encoder, validation.folding, census.stored)
            table = MemoryTable(records, columns.level_counts, columns.is_float)
        else:
            bins, buckets = columns.bins(), -(-census.stored // (task_rows * raw.cores)) * raw.cores
            store, repeats = placing.stored(
                raw, encoder, validation.folding, bins, columns.is_float, census.rows, buckets
            )
            hand_off = TaskHandOff(store, encoder.layout, census.stored, task_rows, ledger)
            statistics = min(budget, int(np.clip(budget // 2, *_STATISTICS)))
            table = StoredTable(store, encoder.layout, bins, plan.block_rows, statistics, hand_off, ledger)
        raw.release()
    return Packed(table, census, columns, outcome, validation, repeats, plan, ledger)


def _check(plan: Plan, census: Census) -> None:
    if census.problems:
        raise SparkCartError(min(census.problems))
    if census.unlabelled and not census.stored:
        raise SparkCartError(f"No row can be used: labelCol {plan.target.name!r} is null or NaN in all of them.")
    if not census.stored:
        weighed = " with a weight and frequency above 0" * bool({WEIGHT, FREQUENCY} & plan.roles.keys())
        raise SparkCartError(f"The table has no rows{weighed}. Check its path and any filter on it.")
    check_classes(plan.target, census)
