"""What a job needs of its input's columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from sparkcart.tree.schema import Feature

# Marks, in a column's metadata, text that looks like numbers and was kept as text on purpose.
CODES = "sparkcart.codes"

# The settings that name a column of weights, which evaluation reads too, and all that give a column a role.
WEIGHT_ROLES = ("weightCol", "frequencyCol", "exposureCol")
ROLES = ("labelCol", *WEIGHT_ROLES, "foldCol", "groupCol", "validationIndicatorCol")


@dataclass(frozen=True)
class NeededColumns:
    """The columns that a job uses, and so needs typed. The others stay as they stand in the file."""

    trained: Sequence[Feature] = ()  # typed as a model saw them
    inferred: Callable[[str], bool] = lambda name: True  # typed by what they hold
    label: str | None = None  # in training

    def trained_as(self, name: str) -> Feature | None:
        return next((feature for feature in self.trained if feature.name.lower() == name.lower()), None)

    def never_inferring(self, names: Sequence[str]) -> "NeededColumns":
        return replace(self, inferred=lambda name: name not in names and self.inferred(name))

    def __contains__(self, name: str) -> bool:
        return self.inferred(name) or self.trained_as(name) is not None
