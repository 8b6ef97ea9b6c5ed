"""Builds a partition's profile, a raw block at a time."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkcart.data.arrays import Ragged
from sparkcart.data.bins import SAMPLE_ROWS
from sparkcart.data.hashing import add_hashes, category_hashes, hashed, salt_of, sparse_hashes
from sparkcart.data.identifiers import identifier_candidates
from sparkcart.data.plan import FOLD, FREQUENCY, GROUP, LABEL, WEIGHT, ReadPlan
from sparkcart.data.profile import (
    CategoryProfile,
    ClassProfile,
    DistinctProfile,
    FewKeys,
    Profile,
    ValueList,
    least_by_hash,
)
from sparkcart.data.raw_block import Dictionary, RawBlock
from sparkcart.data.sample import HashSample, choose
from sparkcart.limits import MAX_CLASSES
from sparkcart.tree.keys import float_keys, level_keys
from sparkcart.tree.routing import MISSING

_SAMPLE_VALUES = 1 << 20  # a wider table's samples have fewer rows
_SKETCH = 4096  # hashes that estimate a number of distinct values, to within 2 %
_LISTED_VALUES = 65_536  # a column with more is likely an identifier, and is listed only if it turns out not to be
_LISTED_BYTES = 16 << 20  # of all columns together
_EXAMPLE_LETTERS = 40


def most_distinct_keys(plan: ReadPlan) -> int:
    """A numeric input with no more than this many values is held as ranks, and needs no keys."""
    return int(np.clip(_SAMPLE_VALUES // 2 // plan.dense_width, 256, 8192))


def numeric_inputs(plan: ReadPlan) -> list[int]:
    """The inputs of `Profile.key_sample`, in its order."""
    return plan.dense_numbers + plan.sparse_numbers


class Profiler:
    def __init__(self, plan: ReadPlan) -> None:
        self._plan, self._candidates = plan, identifier_candidates(plan)
        self.profile = self._blank()

    def may_have_few_keys(self, inputs: np.ndarray) -> np.ndarray:
        few = self.profile.few_keys
        return np.ones(len(inputs), bool) if few is None else np.isin(inputs, few.inputs)

    def add(self, block: RawBlock, keys: np.ndarray) -> int:
        """`keys` is (dense numeric inputs, rows). Returns the block's checksum."""
        plan, part = self._plan, self._blank()
        copies = block.role_numbers.get(FREQUENCY, np.ones(block.size))
        self._count_roles(part, block, copies)
        self._count_missing(part, block, keys, copies)
        distinct_keys = [np.sort(block.numbers.distinct_keys[i]) for i in range(len(block.numbers.indexes))]
        part.few_keys = FewKeys(block.numbers.indexed_inputs, Ragged.of(distinct_keys), most_distinct_keys(plan))

        hashes = self._number_hashes(block, keys)
        part.key_sample = self._sample_keys(block, keys, hashes, copies)

        candidate_values = {i: keys[plan.dense_numbers.index(i)] for i in self._candidates if i not in block.categories}
        for position, dictionary in block.categories.items():
            values = dictionary.row_hashes()
            add_hashes(hashes, values, plan.salts[position])
            self._list_categories(part, block, position)
            if position in self._candidates:
                candidate_values[position] = values
        for position, values in candidate_values.items():
            part.distinct[position] = self._count_distinct(block, position, values, copies)

        classes = block.role_categories[LABEL].row_hashes() if not plan.is_regression else np.zeros_like(hashes)
        add_hashes(hashes, classes, salt_of(LABEL))
        capacity = int(np.clip(_SAMPLE_VALUES // (len(self._candidates) + 1), 256, _SKETCH))
        chosen = choose(hashes, capacity, self.profile.row_sample)
        own_hashes = [hashed(candidate_values[i][chosen.firsts], plan.salts[i]) for i in self._candidates]
        part.row_sample = chosen.sample([copies], np.array([classes[chosen.firsts], *own_hashes]))

        self.profile.add(part)
        return _checksum(block, hashes)

    def _blank(self) -> Profile:
        return Profile(np.zeros((len(self._plan.inputs), 2), bool), np.zeros(len(self._plan.inputs)))

    def _count_roles(self, part: Profile, block: RawBlock, copies: np.ndarray) -> None:
        weights = block.role_numbers[WEIGHT] * copies if WEIGHT in block.role_numbers else copies
        part.records, part.rows, part.weight = block.size, copies.sum(), weights.sum()
        part.sparse_entries = len(block.sparse.keys)
        part.greatest_weight = np.max(block.role_numbers.get(WEIGHT, 1.0))
        if self._plan.is_regression:
            label = block.role_numbers[LABEL]
            part.least_label, part.greatest_label, part.label_sum = label.min(), label.max(), (label * weights).sum()
        else:
            classes, indexes = block.role_categories[LABEL]
            totals = np.array([np.bincount(indexes, amounts)[: MAX_CLASSES + 1] for amounts in (copies, weights)])
            part.classes = ClassProfile(classes[: MAX_CLASSES + 1], totals)
        if FOLD in block.role_categories:
            part.folds = ValueList.of(block.role_categories[FOLD].values, MAX_CLASSES, _LISTED_BYTES)

    def _count_missing(self, part: Profile, block: RawBlock, keys: np.ndarray, copies: np.ndarray) -> None:
        for position, column in zip(self._plan.dense_numbers, keys):
            if column.min() == MISSING:
                part.missing_rows[position] = copies @ (column == MISSING)
        for position, dictionary in block.categories.items():
            part.missing_rows[position] = copies[dictionary.indexes < 0].sum()
        is_missing = block.sparse.keys == MISSING
        np.add.at(part.missing_rows, block.sparse.columns[is_missing], copies[block.sparse.entry_rows()[is_missing]])

    def _number_hashes(self, block: RawBlock, keys: np.ndarray) -> np.ndarray:
        """Of each row's numeric inputs and a regression's label, the same whether they are held densely or not."""
        plan = self._plan
        hashes = np.full(block.size, hashed(plan.salts[plan.sparse_numbers], 0).sum())
        np.add.at(hashes, block.sparse.entry_rows(), sparse_hashes(block.sparse.keys, plan.salts[block.sparse.columns]))
        for position, column in zip(plan.dense_numbers, keys):
            add_hashes(hashes, column, plan.salts[position])
        if plan.is_regression:
            add_hashes(hashes, float_keys(block.role_numbers[LABEL]), salt_of(plan.roles[LABEL]))
        return hashes

    def _sample_keys(self, block: RawBlock, keys: np.ndarray, hashes: np.ndarray, copies: np.ndarray) -> HashSample:
        inputs = numeric_inputs(self._plan)
        capacity = min(SAMPLE_ROWS, _SAMPLE_VALUES // max(len(inputs), 1))
        chosen = choose(hashes, capacity, self.profile.key_sample)
        values = np.zeros((len(inputs), len(chosen.hashes)), np.int64)
        values[: len(keys)] = keys[:, chosen.firsts]
        sparse = block.sparse.take(chosen.firsts)
        places = len(keys) + np.searchsorted(self._plan.sparse_numbers, sparse.columns)
        values[places, sparse.entry_rows()] = sparse.keys
        return chosen.sample([copies], values)

    def _list_categories(self, part: Profile, block: RawBlock, position: int) -> None:
        column, dictionary = self._plan.inputs[position], block.categories[position]
        examples = pa.array([], pa.string())
        if column.feature.dtype == "string":
            examples = least_by_hash(pc.utf8_slice_codeunits(dictionary.values, 0, _EXAMPLE_LETTERS).unique())
            class_names = self._plan.target.class_names
            if class_names and column.is_default and not _spells(dictionary, class_names, _label_numbers(block)):
                part.unlike_label.append(position)
        listed = ValueList.of(dictionary.values, _LISTED_VALUES, _LISTED_BYTES // len(block.categories))
        part.categories[position] = CategoryProfile(listed, examples)

    def _count_distinct(
        self, block: RawBlock, position: int, values: np.ndarray, copies: np.ndarray
    ) -> DistinctProfile:
        has_value = values != MISSING
        if position in block.categories:
            hashes = category_hashes(block.categories[position].values)
        else:
            hashes = hashed(values[has_value], 0)
        return DistinctProfile(choose(hashes, _SKETCH).sample(), copies @ has_value)


def _label_numbers(block: RawBlock) -> np.ndarray:
    if LABEL in block.role_numbers:
        return block.role_numbers[LABEL]
    classes, indexes = block.role_categories[LABEL]
    return classes.to_numpy(zero_copy_only=False)[indexes]


def _spells(text: Dictionary, names: tuple[str, ...], indexes: np.ndarray) -> bool:
    """Whether a StringIndexer with these names would turn the text into the indexes. It may give others the last."""
    unknown = len(names) - 1
    return bool((text.look_up(level_keys(text.values, pa.array(names), unknown), unknown) == indexes).all())


def _checksum(block: RawBlock, row_hashes: np.ndarray) -> int:
    """Adds the remaining roles to the rows' hashes, and sums them."""
    for role in (WEIGHT, FREQUENCY, GROUP):
        if role in block.role_numbers:
            add_hashes(row_hashes, block.role_numbers[role].view(np.int64), salt_of(role))
    if FOLD in block.role_categories:
        add_hashes(row_hashes, block.role_categories[FOLD].row_hashes(), salt_of(FOLD))
    return int(hashed(row_hashes, 0).sum())
