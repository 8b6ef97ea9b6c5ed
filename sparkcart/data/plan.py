"""Where the columns of a fit stand in the Arrow batches that the reading tasks are given."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from sparkcart.data.hashing import salt_of
from sparkcart.tree.schema import Feature, Target

# The batches' names for the columns with a role.
LABEL, WEIGHT, FREQUENCY, FOLD, GROUP, HELD = "label", "weight", "frequency", "fold", "group", "held"
EXPOSURE = "exposure"  # it is read into the others: the label becomes a rate, and the weight takes the exposure in


@dataclass(frozen=True)
class PlannedInput:
    feature: Feature  # its categories are given only if they are declared
    source: str  # the batches' column
    slot: int | None = None  # if that column holds lists or vectors
    digits: int = 0  # a decimal's keys are its digits at this scale...
    is_ranked: bool = False  # ...unless they pass 64 bits: then they are its ranks
    is_default: bool = False  # no setting names it, so it can be left out as an identifier
    is_sparse: bool = False  # a slot of a vector that is mostly zeros

    @property
    def has_dictionary(self) -> bool:
        """Whether its keys are positions among its values, which are known only once all rows are read."""
        return self.is_ranked or self.feature.has_levels


@dataclass(frozen=True)
class ReadPlan:
    inputs: tuple[PlannedInput, ...]
    target: Target  # only the name, the type, and an indexer's class names
    is_regression: bool
    roles: dict[str, str]  # LABEL and so on -> the user's name of the column
    widths: dict[str, int] = field(default_factory=dict)  # of the batches' columns that hold lists or vectors
    excluded: dict[str, str] = field(default_factory=dict)  # column -> the reason

    @cached_property
    def dense_numbers(self) -> list[int]:
        """Inputs are named by their position in `inputs`."""
        return [i for i, column in enumerate(self.inputs) if not column.has_dictionary and not column.is_sparse]

    @cached_property
    def sparse_numbers(self) -> list[int]:
        return [i for i, column in enumerate(self.inputs) if column.is_sparse]

    @cached_property
    def with_dictionary(self) -> list[int]:
        return [i for i, column in enumerate(self.inputs) if column.has_dictionary]

    @cached_property
    def salts(self) -> np.ndarray:
        return np.array([salt_of(column.feature.name) for column in self.inputs], np.int64)

    @property
    def is_weighted(self) -> bool:
        return WEIGHT in self.roles or EXPOSURE in self.roles

    @property
    def dense_width(self) -> int:
        return max(len(self.inputs) - len(self.sparse_numbers), 1)
