"""Raw blocks as records with their final keys, and the fields in which records are stored."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from sparkcart.compiled import kernel
from sparkcart.learn.growth.records import Records
from sparkcart.learn.search.bins import Bins, Coder, bins_of
from sparkcart.learn.table.hashing import add_hashes
from sparkcart.learn.table.packing import DICTIONARIES, ROLES
from sparkcart.learn.table.plan import FOLD, FREQUENCY, GROUP, LABEL, WEIGHT, Plan
from sparkcart.learn.table.store import Block
from sparkcart.tree.keys import level_keys
from sparkcart.tree.routing import MISSING

CODES = "codes"
ALL_ROWS = np.empty(0, np.uint32)
_NARROW_MISSING = -1


@dataclass(frozen=True)
class Layout:
    """The columns in each of a block's fields of keys."""

    key_fields: dict[str, list[int]]
    columns: int
    narrow: frozenset[str] = frozenset()  # fields of small keys, such as levels, which are stored in 16 bits

    @property
    def fields(self) -> list[str]:
        return [ROLES, CODES, *self.key_fields]

    def holding(self, columns: Iterable[int]) -> list[str]:
        """The fields that `records` needs to give these columns."""
        wanted = set(columns)
        return [ROLES, *(name for name, group in self.key_fields.items() if not wanted.isdisjoint(group))]

    def records(self, block: Block) -> Records:
        """The keys of fields that the block lacks are left unset."""
        roles = block[ROLES]
        keys = np.empty((self.columns, len(roles[LABEL])), np.int64)
        self.copy_keys(block, ALL_ROWS, keys, 0)
        return Records(keys, **roles)

    def copy_keys(self, block: Block, rows: np.ndarray, keys: np.ndarray, start: int) -> None:
        for name, group in self.key_fields.items():
            if name in block:
                _copy_keys(block[name], rows, np.array(group), keys, start)

    def block(self, records: Records, codes: np.ndarray, unchanged: dict) -> Block:
        keys = {name: self._stored(records.keys, name) for name in self.key_fields if name not in unchanged}
        return Block({ROLES: records.beside_keys(), CODES: codes, **keys, **unchanged})

    def _stored(self, keys: np.ndarray, name: str) -> np.ndarray:
        group = self.key_fields[name]
        if name not in self.narrow:
            return keys[group]
        narrow = np.empty((len(group), keys.shape[1]), np.int16)
        for column, out in zip(group, narrow):
            np.maximum(keys[column], _NARROW_MISSING, out=out, casting="unsafe")
        return narrow


@dataclass(frozen=True)
class Encoder:
    plan: Plan
    kept: list[int]  # the inputs that become columns
    levels: dict[int, pa.Array]  # by input, in the order of their keys
    grid_edges: dict[int, np.ndarray]  # by input, under maxBins
    classes: dict  # -> number
    label_scale: float
    folds: dict  # a value of foldCol or validationIndicatorCol -> fold

    @cached_property
    def _columns(self) -> dict[int, int]:
        return {position: column for column, position in enumerate(self.kept)}

    @cached_property
    def layout(self) -> Layout:
        groups = {
            name: [self._columns[position] for position in group if position in self._columns]
            for name, group in self.plan.key_fields.items()
        }
        small = {position for position, keys in (self.levels | self.grid_edges).items() if len(keys) < 2**15}
        narrow = (name for name, group in groups.items() if small.issuperset(self.kept[column] for column in group))
        return Layout({name: group for name, group in groups.items() if group}, len(self.kept), frozenset(narrow))

    @property
    def reads(self) -> list[str]:
        return [ROLES, DICTIONARIES, *self.layout.key_fields]

    def unchanged(self, raw: Block) -> dict:
        """The raw block's fields that need not be written again."""
        changed = {*self.plan.listed, *self.grid_edges}
        return {name: raw.unread(name) for name, group in self.plan.key_fields.items() if changed.isdisjoint(group)}

    def records(self, raw: Block, into: np.ndarray | None = None) -> Records:
        """Their tags are the hashes of their groups if there is a groupCol, else of the rows.

        Their keys are the first columns of `into`, if that is given.
        """
        roles, dictionaries = raw[ROLES], raw[DICTIONARIES]
        hashes = roles["tag"].copy()
        keys = np.empty((len(self.kept), len(hashes)), np.int64) if into is None else into[:, : len(hashes)]
        for name in self.layout.key_fields:
            for position, values in zip(self.plan.key_fields[name], raw[name]):
                if position in self.levels:
                    # A level that the census lacks means that the input changed, which the stamps will show.
                    values = np.append(level_keys(dictionaries[position], self.levels[position], 0), MISSING)[values]
                    add_hashes(hashes, values, self.plan.inputs[position].feature.name)
                if position in self._columns:
                    keys[self._columns[position]] = values
        if self.grid_edges:
            columns, coder = self._grid
            bins = coder.codes(keys[columns] if len(columns) < len(keys) else np.ascontiguousarray(keys))
            for column, codes in zip(columns, bins):
                keys[column] = codes
                keys[column] -= 1
                if not codes.all():
                    keys[column, codes == 0] = MISSING

        if self.plan.regression:
            label = roles[LABEL] / self.label_scale
        else:
            label = _renumbered(roles[LABEL], dictionaries[LABEL], self.classes)
            add_hashes(hashes, label, self.plan.roles[LABEL])
        fold = _renumbered(roles[FOLD], dictionaries[FOLD], self.folds).astype(np.int16) if FOLD in roles else None
        return Records(
            keys, label.astype(float), roles.get(WEIGHT), roles.get(FREQUENCY), fold, roles.get(GROUP, hashes)
        )

    @cached_property
    def _grid(self) -> tuple[list[int], Coder]:
        bins: Bins = bins_of(list(self.grid_edges.values()))
        is_float = np.array([self.plan.inputs[position].feature.kind == "float" for position in self.grid_edges])
        return [self._columns[position] for position in self.grid_edges], Coder(bins, is_float)


def _renumbered(local: np.ndarray, dictionary: pa.Array, numbers: dict) -> np.ndarray:
    return np.array([numbers.get(value, 0) for value in dictionary.to_pylist()], np.int64)[local]


@kernel
def _copy_keys(field: np.ndarray, rows: np.ndarray, columns: np.ndarray, keys: np.ndarray, start: int) -> None:
    missing = _NARROW_MISSING if field.itemsize < 8 else MISSING
    for place in range(len(columns)):
        stored, out = field[place], keys[columns[place], start:]
        if len(rows):
            for i in range(len(rows)):
                out[i] = MISSING if stored[rows[i]] == missing else stored[rows[i]]
        else:
            for i in range(len(stored)):
                out[i] = MISSING if stored[i] == missing else stored[i]
