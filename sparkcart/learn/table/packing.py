"""The one read of the user's table: Arrow batches become blocks of keys, and a census.

Levels and classes are numbered within each block. `encoding.py` renumbers them once the census has listed them all.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkcart.compiled import kernel
from sparkcart.learn.growth.records import Records
from sparkcart.learn.table.census import (
    LISTED_LEVELS,
    Census,
    Distinct,
    Sample,
    least_hashes,
    merged_samples,
    sample_size,
    united,
)
from sparkcart.learn.table.hashing import add_hashes, level_hashes
from sparkcart.learn.table.plan import FOLD, FREQUENCY, GROUP, HELD, LABEL, WEIGHT, Plan
from sparkcart.learn.table.store import STAMP, Block, Emit
from sparkcart.limits import MAX_CLASSES
from sparkcart.tree.keys import LOWEST, decimal_words, float_keys, level_keys, plain_levels, write_keys
from sparkcart.tree.routing import HIGHEST, MISSING

ROLES, DICTIONARIES = "roles", "dictionaries"  # a raw block's fields beside its keys

_GREATEST_AMOUNT = 1e100  # squares of sums must not overflow


class _BadRows(Exception):
    """Travels to the driver in the census, where it is raised without a JVM stack."""


def raw_fields(plan: Plan) -> list[str]:
    return [ROLES, DICTIONARIES, *plan.key_fields]


def pack(plan: Plan, batches: Iterator[pa.RecordBatch], emit: Emit) -> Census:
    census = Census()
    waiting: list[pa.RecordBatch] = []

    def flush() -> None:
        block, counted = _block(plan, waiting, _sample_limit(plan, census))
        census.add(counted)
        emit(block)
        waiting.clear()

    try:
        for batch in batches:
            batch = _usable_rows(plan, batch, census)
            for start in range(0, len(batch), plan.block_rows):
                waiting.append(batch.slice(start, plan.block_rows))
                if sum(map(len, waiting)) >= plan.block_rows:
                    flush()
            if census.is_refused:
                return census
        if waiting:
            flush()
            census.samples = [merged_samples(census.samples)]
    except _BadRows as problem:
        census.problems.add(str(problem))
    return census


def _amounts(plan: Plan, batch: pa.RecordBatch, role: str) -> np.ndarray:
    values = batch[role].cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    good = (values >= 0) & (values <= _GREATEST_AMOUNT)
    if role == FREQUENCY:
        good &= (values == np.floor(values)) & (values <= 2**53)
    if not good.all():
        found = batch[role][int(good.argmin())].as_py()
        allowed = "a whole number" if role == FREQUENCY else "a finite number"
        raise _BadRows(
            f"{role}Col {plan.roles[role]!r} holds {'null' if found is None else found}, but each value must be "
            f"{allowed} of 0 or more. Fill or filter such rows; 0 leaves a row out."
        )
    return values


def _usable_rows(plan: Plan, batch: pa.RecordBatch, census: Census) -> pa.RecordBatch:
    copies = _amounts(plan, batch, FREQUENCY) if FREQUENCY in plan.roles else np.ones(len(batch))
    if WEIGHT in plan.roles:
        copies = copies * (_amounts(plan, batch, WEIGHT) > 0)
    unlabelled = pc.is_null(batch[LABEL], nan_is_null=True).to_numpy(zero_copy_only=False)
    census.unlabelled += copies[unlabelled].sum()
    usable = (copies > 0) & ~unlabelled
    return batch if usable.all() else batch.filter(pa.array(usable))


def _sample_limit(plan: Plan, census: Census) -> int:
    """No row with a greater hash can be in the sample."""
    size = sample_size(len(plan.plain))
    least = least_hashes([np.empty(0, np.int64), *(part.hashes for part in census.samples)], size)
    return int(least[-1]) if len(least) == size else HIGHEST


def _block(plan: Plan, batches: list[pa.RecordBatch], sample_limit: int) -> tuple[Block, Census]:
    rows = sum(map(len, batches))
    census, keys = Census(stored=rows), np.empty((len(plan.inputs), rows), np.int64)
    plain = keys[: len(plan.plain)]
    _write_plain(plan, batches, plain, census)
    roles, dictionaries = _roles(plan, pa.Table.from_batches(batches), census)
    copies = roles.get(FREQUENCY, np.ones(rows))

    hashes = roles["tag"] = np.zeros(rows, np.int64)
    for position, column in zip(plan.plain, plain):
        add_hashes(hashes, column, plan.inputs[position].feature.name)
    for role in [LABEL] * plan.regression + [WEIGHT] * (WEIGHT in roles):
        add_hashes(hashes, float_keys(roles[role]), plan.roles[role])
    taken = np.flatnonzero(hashes <= sample_limit)
    distinct, firsts, owners = np.unique(hashes[taken], return_index=True, return_inverse=True)
    size = sample_size(len(plain))
    census.samples = [
        Sample(
            distinct[:size],
            np.bincount(owners, copies[taken])[:size],
            Records(plain, copies).take(taken[firsts[:size]]).keys,
        )
    ]

    stamped = hashes + copies.astype(np.int64)
    for position, out in zip(plan.listed, keys[len(plain) :]):
        column = plan.inputs[position]
        parts = [
            b[column.source] if column.slot is None else pc.list_element(b[column.source], column.slot) for b in batches
        ]
        dictionaries[position], out[:] = _numbered(pa.concat_arrays(parts))
        levels = level_hashes(dictionaries[position])
        values = united([dictionaries[position]], LISTED_LEVELS)
        census.distinct[position] = Distinct(values, least_hashes([levels]), copies[out >= 0].sum())
        add_hashes(stamped, np.append(levels, MISSING)[out], column.feature.name)
        if plan.target.class_names and column.is_default_text:
            indexes = roles[LABEL] if plan.regression else dictionaries[LABEL].to_numpy(False)[roles[LABEL]]
            if not _spells(dictionaries[position], out, plan.target.class_names, indexes):
                census.unlike_label.add(position)
    for role in (LABEL, FOLD, GROUP):
        if role in dictionaries or role == GROUP in roles:
            add_hashes(stamped, level_hashes(dictionaries[role])[roles[role]] if role != GROUP else roles[role], role)

    stamp = np.zeros(rows, np.int64)
    add_hashes(stamp, stamped, STAMP)
    block = Block({ROLES: roles, DICTIONARIES: dictionaries, STAMP: int(stamp.sum())})
    first = 0
    for name, group in plan.key_fields.items():
        block[name], first = keys[first : first + len(group)], first + len(group)
    return block, census


def _spells(levels: pa.Array, keys: np.ndarray, names: tuple[str, ...], indexes: np.ndarray) -> bool:
    """Whether a StringIndexer with these names would turn the text into the indexes. It may give others the last."""
    unknown = len(names) - 1
    return bool((np.append(level_keys(levels, pa.array(names), unknown), unknown)[keys] == indexes).all())


def _numbered(values: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The distinct values, and each row's position among them; -1 where it is missing."""
    encoded = plain_levels(values).dictionary_encode()
    return encoded.dictionary, pc.fill_null(encoded.indices, -1).to_numpy()


def _roles(plan: Plan, table: pa.Table, census: Census) -> tuple[dict, dict]:
    roles, dictionaries = {}, {}
    weight = np.ones(len(table))
    for role in (FREQUENCY, WEIGHT):
        if role in plan.roles:
            roles[role] = table[role].cast(pa.float64(), safe=False).to_numpy().copy()
            weight = weight * roles[role]
    census.rows, census.weight = roles[FREQUENCY].sum() if FREQUENCY in roles else len(table), weight.sum()

    if plan.regression:
        label = roles[LABEL] = table[LABEL].cast(pa.float64(), safe=False).to_numpy().copy()
        census.least, census.greatest = label.min(), label.max()
        if (extreme := max(census.least, census.greatest, key=abs)) and abs(extreme) > _GREATEST_AMOUNT:
            raise _BadRows(
                f"labelCol {plan.roles[LABEL]!r} holds {extreme}, but a regression's label must be finite and "
                f"within {_GREATEST_AMOUNT:g} of 0. Filter such rows out, or set their label to null."
            )
        census.label_sum = (label * weight).sum()
    else:
        dictionaries[LABEL], roles[LABEL] = _numbered(table[LABEL].combine_chunks())
        census.classes = dict(
            zip(dictionaries[LABEL][: MAX_CLASSES + 1].to_pylist(), np.bincount(roles[LABEL], weight))
        )

    for role, setting in ((FOLD, "foldCol"), (HELD, "validationIndicatorCol")):
        if role in plan.roles:
            dictionaries[FOLD], roles[FOLD] = _numbered(table[role].combine_chunks())
            if roles[FOLD].min() < 0:
                raise _BadRows(f"{setting} {plan.roles[role]!r} holds a null, but every row needs a value. Fill it in.")
            census.folds = set(dictionaries[FOLD][: MAX_CLASSES + 1].to_pylist())
    if GROUP in plan.roles:
        values, numbers = _numbered(table[GROUP].combine_chunks())
        roles[GROUP] = np.append(level_hashes(values), MISSING)[numbers]
        census.groups = least_hashes([roles[GROUP]])
    return roles, dictionaries


def _write_plain(plan: Plan, batches: list[pa.RecordBatch], keys: np.ndarray, census: Census) -> None:
    sources: dict[str, list[tuple[int, int]]] = {source: [] for source in plan.widths}
    for row, position in enumerate(plan.plain):
        sources.setdefault(plan.inputs[position].source, []).append((plan.inputs[position].slot or 0, row))
    for source, pairs in sources.items():
        targets, width, start = np.array(pairs, np.int64).reshape(-1, 2), plan.widths.get(source, 1), 0
        for batch in batches:
            values = _flattened(plan, batch[source], source) if source in plan.widths else batch[source]
            if source in plan.widths:
                write_keys(values, flat := np.empty(len(values), np.int64))
                _spread(flat.reshape(len(batch), width), targets, keys, start)
            else:
                write_keys(values, flat := keys[pairs[0][1], start : start + len(batch)])
            start += len(batch)
            if pa.types.is_decimal(values.type):
                _check_digits(plan.inputs[plan.plain[targets[0, 1]]].feature.name, values, flat)
            elif values.type == pa.int64() and (merged := np.flatnonzero(flat == LOWEST)).size:
                inputs = {slot: plan.plain[row] for slot, row in pairs}
                found = np.unique(np.stack([merged % width, values.take(merged).to_numpy()], axis=1), axis=0)
                census.least_integers |= {(inputs[slot], value) for slot, value in found.tolist() if slot in inputs}


def _flattened(plan: Plan, lists: pa.Array, source: str) -> pa.Array:
    lengths = pc.fill_null(pc.list_value_length(lists), -1).to_numpy()
    if (wrong := lengths[lengths != plan.widths[source]]).size:
        name = next(column.feature.vector for column in plan.inputs if column.source == source)
        found = "a null" if wrong[0] < 0 else f"a vector of {wrong[0]} values"
        raise _BadRows(f"Column {name!r} holds {found}, but each row needs a vector of {plan.widths[source]} values.")
    return lists.flatten()


def _check_digits(name: str, values: pa.Array, keys: np.ndarray) -> None:
    if ((decimal_words(values)[:, 1] != keys >> 63) & (keys != MISSING)).any():
        raise _BadRows(f"Column {name!r} changed between two reads. Save or checkpoint the table before fitting.")


@kernel
def _spread(rows: np.ndarray, targets: np.ndarray, keys: np.ndarray, start: int) -> None:
    """Copies column targets[t, 0] of `rows` to row targets[t, 1] of `keys`, in tiles that stay in cache."""
    for first in range(0, len(rows), 128):
        tile = rows[first : first + 128]
        for t in range(len(targets)):
            slot, out = np.uint64(targets[t, 0]), keys[targets[t, 1], start + first :]
            for i in range(len(tile)):
                out[i] = tile[i, slot]
