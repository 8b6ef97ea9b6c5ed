"""Where the columns of a fit stand in the Arrow batches that tasks are given."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from sparkcart.tree.schema import Feature, Target

# The batches' names for the columns with a role.
LABEL, WEIGHT, FREQUENCY, FOLD, GROUP, HELD = "label", "weight", "frequency", "fold", "group", "held"

_KEY_FIELDS = 24  # a pass reads only the fields that it needs, but each one lengthens Spark's plans


@dataclass(frozen=True)
class Input:
    feature: Feature  # its levels are given only if they are declared
    source: str  # the batches' column
    slot: int | None = None  # if that column holds lists
    scale: int = 0  # a decimal's keys are its digits at this scale...
    ranked: bool = False  # ...unless they pass 64 bits: then they are its ranks
    is_default_text: bool = False  # left out if it is an identifier, or what the label was indexed from

    @property
    def by_dictionary(self) -> bool:
        """Whether its keys are positions among its values, which are known only once all rows are read."""
        return self.ranked or self.feature.has_levels


@dataclass(frozen=True)
class Plan:
    inputs: tuple[Input, ...]
    target: Target  # only the name, the type, and an indexer's class names
    regression: bool
    roles: dict[str, str]  # LABEL and so on -> the user's name of the column
    widths: dict[str, int] = field(default_factory=dict)  # of the columns that hold lists
    excluded: dict[str, str] = field(default_factory=dict)  # column -> the reason
    expressions: dict[str, str] = field(default_factory=dict)  # the SQL that gives each of the batches' columns

    @cached_property
    def plain(self) -> list[int]:
        return [i for i, column in enumerate(self.inputs) if not column.by_dictionary]

    @cached_property
    def listed(self) -> list[int]:
        return [i for i, column in enumerate(self.inputs) if column.by_dictionary]

    @cached_property
    def key_fields(self) -> dict[str, list[int]]:
        """The inputs in each of a block's fields of keys. In order, they are `plain` and then `listed`."""
        size = -(-len(self.inputs) // _KEY_FIELDS)
        groups = [kind[i : i + size] for kind in (self.plain, self.listed) for i in range(0, len(kind), size)]
        return {f"keys{number}": group for number, group in enumerate(groups)}

    @property
    def block_rows(self) -> int:
        return int(np.clip((1 << 21) // len(self.inputs), 512, 1 << 17))

    @property
    def row_bytes(self) -> int:
        """What growing in memory takes: a key and two copies of a code for each column, and the row's bookkeeping."""
        return 12 * len(self.inputs) + 80
