"""Raw blocks as records with their final keys, and the fields in which records are stored."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from sparkcart.learn.bins import Bins, Coder, bins_of
from sparkcart.learn.hashing import add_hashes
from sparkcart.learn.packing import DICTIONARIES, ROLES
from sparkcart.learn.plan import FOLD, FREQUENCY, GROUP, LABEL, WEIGHT, Plan
from sparkcart.learn.records import Records
from sparkcart.learn.store import Block
from sparkcart.tree.keys import level_keys
from sparkcart.tree.routing import MISSING

CODES = "codes"


@dataclass(frozen=True)
class Layout:
    """The columns in each of a block's fields of keys."""

    key_fields: dict[str, list[int]]
    columns: int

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
        for name, group in self.key_fields.items():
            if name in block:
                keys[group] = block[name]
        return Records(keys, **roles)

    def block(self, records: Records, codes: np.ndarray, unchanged: dict) -> Block:
        keys = {name: records.keys[group] for name, group in self.key_fields.items() if name not in unchanged}
        return Block({ROLES: records.beside_keys(), CODES: codes, **keys, **unchanged})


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
        return Layout({name: group for name, group in groups.items() if group}, len(self.kept))

    @property
    def reads(self) -> list[str]:
        return [ROLES, DICTIONARIES, *self.layout.key_fields]

    def unchanged(self, raw: Block) -> dict:
        """The raw block's fields that need not be written again."""
        changed = {*self.plan.listed, *self.grid_edges}
        return {name: raw.unread(name) for name, group in self.plan.key_fields.items() if changed.isdisjoint(group)}

    def records(self, raw: Block) -> Records:
        """Their tags are the hashes of their groups if there is a groupCol, else of the rows."""
        roles, dictionaries = raw[ROLES], raw[DICTIONARIES]
        hashes = roles["tag"].copy()
        keys = np.empty((len(self.kept), len(hashes)), np.int64)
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
            bins = coder.codes(keys[columns] if len(columns) < len(keys) else keys)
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
