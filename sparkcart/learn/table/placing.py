"""Makes the table that is grown on: in the driver's memory if it is small, else on executors."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from functools import partial

import numpy as np

from sparkcart.learn.growth.records import Records, groups_of, in_runs, joined_beside_keys
from sparkcart.learn.search.bins import Bins, Coder
from sparkcart.learn.table.encoding import Encoder
from sparkcart.learn.table.folds import DEALT_UP_TO, Folding, merged_duplicates
from sparkcart.learn.table.pieces import LEAST_PIECE_ROWS, copied, copy_piece, joined_pieces, piece_fields
from sparkcart.learn.table.routed import Selection
from sparkcart.learn.table.store import Block, Emit, Store


def collected(raw: Store, encoder: Encoder, folding: Folding | None, stored: int) -> tuple[Records, float]:
    """The whole table, which has `stored` records, and the number of rows found to repeat another."""
    keys, others, start = np.empty((len(encoder.kept), stored), np.int64), [], 0
    for block in raw.collect(encoder.reads):
        records = encoder.records(block, keys[:, start:])
        others.append(deepcopy(records.beside_keys()))  # a view would hold the block's file open
        start += len(records)
    return _with_folds(Records(keys, **joined_beside_keys(others)), folding, True)


def stored(
    raw: Store, encoder: Encoder, folding: Folding | None, bins: Bins, is_float: np.ndarray, rows: float, buckets: int
) -> tuple[Store, float]:
    """Blocks with codes, and the number of rows found to repeat another. `buckets` each fit a task's memory."""
    fields = encoder.layout.fields
    if folding is None or folding.groups is not None:
        return raw.rebuild("encode", encoder.reads, partial(_encode, encoder, folding, bins, is_float), fields, sum)
    # Identical rows must meet before they can be divided among the folds.
    buckets = 1 if rows <= DEALT_UP_TO else buckets
    moved = piece_fields(copied(encoder.layout.columns))
    pieces = raw.exchange(encoder.reads, partial(_scatter, encoder, buckets), moved, buckets)
    task = partial(_fold_bucket, encoder, folding, rows <= DEALT_UP_TO, bins, is_float)
    return pieces.rebuild("draw folds and encode", moved, task, fields, sum)  # the pieces stay, to redo lost blocks


def chosen_rows(store: Store, chosen: Selection, bins: Bins, is_float: np.ndarray, block_rows: int) -> Store:
    """A stored table of the rows of some leaves."""
    layout, task = chosen.layout, partial(_keep_chosen, chosen, bins, is_float, block_rows)
    reads = layout.holding(range(layout.columns))
    return store.rebuild("divide the table", reads, task, layout.fields, lambda _: None)[0]


def _keep_chosen(
    chosen: Selection, bins: Bins, is_float: np.ndarray, block_rows: int, blocks: Iterator[Block], emit: Emit
) -> None:
    coder = Coder(bins, is_float)
    kept = (part.take(np.flatnonzero(chosen.places(part) >= 0)) for part in map(chosen.layout.records, blocks))
    for records in in_runs(filter(len, kept), block_rows // 2):
        emit(chosen.layout.block(records, coder.codes(records.keys), {}))


def _with_folds(records: Records, folding: Folding | None, whole_table: bool) -> tuple[Records, float]:
    repeats = 0.0
    if folding and folding.groups is not None:
        records = folding.by_group(records)
    elif folding:
        records, repeats = folding.by_row(records, whole_table)
    return replace(records, tag=None), repeats


def _encode(
    encoder: Encoder, folding: Folding | None, bins: Bins, is_float: np.ndarray, blocks: Iterator[Block], emit: Emit
) -> float:
    coder = Coder(bins, is_float)
    for raw in blocks:
        records, _ = _with_folds(encoder.records(raw), folding, False)
        emit(encoder.layout.block(records, coder.codes(records.keys), encoder.unchanged(raw)))
    return 0


def _scatter(encoder: Encoder, buckets: int, blocks: Iterator[Block], emit: Emit) -> None:
    # Merging within each run first keeps a table of a few distinct rows from flooding a few buckets.
    for run in in_runs(map(encoder.records, blocks), min(LEAST_PIECE_ROWS * buckets, 4 * encoder.plan.block_rows)):
        records = merged_duplicates(run)
        assert records.tag is not None
        for bucket, rows in groups_of(records.tag % buckets, buckets):
            emit(copy_piece(bucket, records.take(rows)))


def _fold_bucket(
    encoder: Encoder,
    folding: Folding,
    whole_table: bool,
    bins: Bins,
    is_float: np.ndarray,
    blocks: Iterator[Block],
    emit: Emit,
) -> float:
    records = joined_pieces(copied(encoder.layout.columns), blocks)
    if records is None:
        return 0
    records, repeats = _with_folds(records, folding, whole_table)
    coder, step = Coder(bins, is_float), encoder.plan.block_rows
    for start in range(0, len(records), step):
        part = records.take(np.arange(start, min(start + step, len(records))))
        emit(encoder.layout.block(part, coder.codes(part.keys), {}))
    return repeats
