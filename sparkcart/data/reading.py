"""The one read of the user's table: in each task, Arrow batches become raw blocks and a profile."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sparkcart.data.arrays import offsets
from sparkcart.data.missing_values import blank_missing_keys, without_missing_values
from sparkcart.data.plan import ReadPlan
from sparkcart.data.profile import Profile
from sparkcart.data.profiling import Profiler, most_distinct_keys
from sparkcart.data.raw_block import BadRows, Dictionary, RawBlock, RawNumbers
from sparkcart.data.role_columns import read_roles, usable_rows
from sparkcart.data.rows import SparseKeys
from sparkcart.data.vectors import VectorBatch, copy_slots
from sparkcart.tree.keys import LOWEST, decimal_words, float_keys, write_keys
from sparkcart.tree.routing import MISSING

_BLOCK_ROWS = 512, 1 << 19


class _Source(NamedTuple):
    """The inputs that one of the batches' columns holds."""

    name: str
    slots: np.ndarray  # of its dense numbers; 0 for a plain column
    places: np.ndarray  # their rows in the block's array of keys
    sparse_inputs: np.ndarray  # for each slot, its input if that is sparse, else -1
    dictionary_slots: dict[int, int]  # input -> slot


class BlockReader:
    """Reads one partition. Its `profile` is complete once `blocks` has ended."""

    def __init__(self, plan: ReadPlan, block_bytes: int) -> None:
        self._plan, self._block_bytes = plan, block_bytes
        self._profiler = Profiler(plan)
        self._sources = _sources(plan)
        block_rows = int(np.clip(block_bytes // (8 * plan.dense_width), *_BLOCK_ROWS))
        self._keys = np.empty((len(plan.dense_numbers), block_rows), np.int64)
        self._start_block()

    @property
    def profile(self) -> Profile:
        return self._profiler.profile

    def blocks(self, batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[RawBlock, int]]:
        """Each block, with a checksum of its rows that does not depend on their order. Bad data ends the read."""
        capacity = self._keys.shape[1]
        try:
            for batch in batches:
                batch, unlabelled = usable_rows(self._plan, batch)
                self.profile.unlabelled_rows += unlabelled
                while len(batch):
                    room = capacity - self._rows
                    self._add(batch.slice(0, room))
                    batch = batch.slice(min(room, len(batch)))
                    if self._rows == capacity or self._held_bytes >= self._block_bytes:
                        yield self._finish_block()
                if self.profile.is_refused:
                    return
            if self._rows:
                yield self._finish_block()
        except BadRows as problem:
            self.profile.problems.append(str(problem))

    def _start_block(self) -> None:
        self._rows = self._held_bytes = 0
        self._held: dict[int | str, list[pa.Array]] = defaultdict(list)  # by input or role
        self._sparse_entries: list[np.ndarray] = []  # each (3, entries): row, input and key

    def _hold(self, column: int | str, values: pa.Array) -> None:
        self._held[column].append(pa.concat_arrays([values]))  # a copy, or the whole batch would stay in memory
        self._held_bytes += values.nbytes

    def _add(self, batch: pa.RecordBatch) -> None:
        for role in self._plan.roles:
            self._hold(role, batch[role])
        for source in self._sources:
            if source.name not in self._plan.widths:
                self._add_plain(source, batch[source.name])
                continue
            vector_name = next(c.feature.vector for c in self._plan.inputs if c.source == source.name)
            vectors = VectorBatch(batch[source.name], self._plan.widths[source.name], vector_name)
            if (source.sparse_inputs >= 0).any():
                self._add_sparse(source, vectors, len(batch))
            else:
                self._add_dense(source, vectors.all_values())
        self._rows += len(batch)

    def _add_plain(self, source: _Source, values: pa.Array) -> None:
        for position in source.dictionary_slots:
            self._hold(position, values)
        for place in source.places:
            self._write_keys(source, values, self._keys[place, self._rows : self._rows + len(values)])

    def _add_dense(self, source: _Source, values: pa.Array) -> None:
        width = len(source.sparse_inputs)
        for position, slot in source.dictionary_slots.items():
            self._hold(position, values.take(np.arange(slot, len(values), width)))
        keys = np.empty(len(values), np.int64)
        self._write_keys(source, values, keys)
        copy_slots(keys.reshape(-1, width), source.slots, source.places, self._keys, self._rows)

    def _add_sparse(self, source: _Source, vectors: VectorBatch, rows: int) -> None:
        entries = vectors.entries()
        for position, slot in source.dictionary_slots.items():
            self._hold(position, entries.slot_values(slot, rows))
        inputs, keys = source.sparse_inputs[entries.slots], float_keys(entries.values)
        kept = np.stack([entries.rows + self._rows, inputs, keys])[:, (inputs >= 0) & (keys != 0)]
        self._sparse_entries.append(kept)
        self._held_bytes += kept.nbytes

    def _write_keys(self, source: _Source, values: pa.Array, keys: np.ndarray) -> None:
        write_keys(values, keys)
        if pa.types.is_decimal(values.type):
            if ((decimal_words(values)[:, 1] != keys >> 63) & (keys != MISSING)).any():
                name = self._plan.inputs[self._plan.dense_numbers[source.places[0]]].feature.name
                raise BadRows(f"Column {name!r} changed between two reads. Save or checkpoint the table first.")
        elif values.type == pa.int64() and (shared := np.flatnonzero(keys == LOWEST)).size:
            # The two least bigints share a key, which is harmless unless a column holds both.
            slots, is_least = shared % len(source.sparse_inputs), values.take(shared).to_numpy() == MISSING
            for slot, place in zip(source.slots, source.places):
                position = self._plan.dense_numbers[place]
                self.profile.least_bigints[position, is_least[slots == slot].astype(int)] = True

    def _finish_block(self) -> tuple[RawBlock, int]:
        plan, keys = self._plan, self._keys[:, : self._rows]
        inputs = np.array(plan.dense_numbers, np.int64)
        for column, position in zip(keys, plan.dense_numbers):
            blank_missing_keys(plan.inputs[position], column)
        numbers = RawNumbers.of(inputs, keys, self._profiler.may_have_few_keys(inputs), most_distinct_keys(plan))
        categories = {
            i: without_missing_values(plan.inputs[i], Dictionary.of(self._held[i], plan.inputs[i].feature.name))
            for i in plan.with_dictionary
        }
        roles = read_roles(plan, {role: self._held[role] for role in plan.roles})
        block = RawBlock(self._rows, numbers, self._sparse_keys(), categories, *roles)
        checksum = self._profiler.add(block, keys)
        self._start_block()
        return block, checksum

    def _sparse_keys(self) -> SparseKeys:
        if not self._sparse_entries:
            return SparseKeys.none()
        rows, inputs, keys = np.hstack(self._sparse_entries)
        order = np.argsort(rows * len(self._plan.inputs) + inputs, kind="stable")
        start = offsets(np.bincount(rows, minlength=self._rows))
        return SparseKeys(start, inputs[order].astype(np.int32), keys[order])


def _sources(plan: ReadPlan) -> list[_Source]:
    members: dict[str, list[int]] = defaultdict(list)
    for position, column in enumerate(plan.inputs):
        members[column.source].append(position)
    places = {position: place for place, position in enumerate(plan.dense_numbers)}
    sources = []
    for name, positions in members.items():
        slots = {position: plan.inputs[position].slot or 0 for position in positions}
        dense = [position for position in positions if position in places]
        sparse_inputs = np.full(plan.widths.get(name, 1), -1)
        for position in positions:
            if plan.inputs[position].is_sparse:
                sparse_inputs[slots[position]] = position
        sources.append(
            _Source(
                name=name,
                slots=np.array([slots[position] for position in dense], np.int64),
                places=np.array([places[position] for position in dense], np.int64),
                sparse_inputs=sparse_inputs,
                dictionary_slots={i: slots[i] for i in positions if plan.inputs[i].has_dictionary},
            )
        )
    return sources
