"""How a fit validates, from its settings and the table's size."""

from dataclasses import dataclass, field

import numpy as np

from sparkcart.errors import SparkCartError
from sparkcart.learn.table.census import Census
from sparkcart.learn.table.folds import DEALT_UP_TO, Folding
from sparkcart.limits import MAX_CLASSES
from sparkcart.settings import Settings

CROSS_VALIDATED_UP_TO = 100_000  # rows, under pruning="auto"
HELD_OUT = 0  # the fold that a holdout keeps back


@dataclass(frozen=True)
class Validation:
    method: str = "none"  # or "cv" or "holdout"
    folds: int = 0
    folding: Folding | None = None  # unless a column gives the folds
    given: dict = field(default_factory=dict)  # that column's values -> folds


def requested_method(settings: Settings) -> str:
    """ "none", "cv", "holdout" or "auto". Raises where a setting would be ignored."""
    method: str = settings.pruning
    columns = {
        "foldCol": (settings.fold_col, ["cv"]),
        "validationIndicatorCol": (settings.validation_indicator_col, ["holdout"]),
        "groupCol": (settings.group_col, ["auto", "cv", "holdout"]),
    }
    given = [name for name, (column, _) in columns.items() if column]
    if len(given) > 1:
        raise SparkCartError(f"{given[0]} and {given[1]} both say which rows validate. Set only one of them.")
    if given:
        methods = columns[given[0]][1]
        if method not in ("auto", *methods):
            raise SparkCartError(
                f"pruning={method!r} would ignore {given[0]}. Unset it, or use pruning={methods[0]!r}."
            )
        return methods[0] if method == "auto" else method
    if settings.shrinkage == "auto":
        if method == "none":
            raise SparkCartError(
                "shrinkage='auto' is chosen by validation, which pruning='none' turns off. "
                "Give shrinkage a number, or use pruning='auto'."
            )
        return method
    return "none" if settings.ccp_alpha is not None and method != "cv" else method


def resolve_validation(settings: Settings, census: Census) -> Validation:
    method = requested_method(settings)
    if settings.fold_col:
        if not 2 <= len(census.folds) <= MAX_CLASSES:
            found = "only one value" if len(census.folds) < 2 else f"over {MAX_CLASSES:,} values"
            raise SparkCartError(
                f"foldCol {settings.fold_col!r} has {found}, but must name 2 to {MAX_CLASSES:,} folds. "
                "To keep rows that share a value together, use groupCol."
            )
        return Validation("cv", len(census.folds), given={v: fold for fold, v in enumerate(sorted(census.folds))})
    if settings.validation_indicator_col:
        if len(census.folds) < 2:
            raise SparkCartError(
                f"validationIndicatorCol {settings.validation_indicator_col!r} is {min(census.folds)} in every row, "
                "but must be true for some and false for others."
            )
        return Validation("holdout", 2, given={True: HELD_OUT, False: 1 - HELD_OUT})

    units, groups = census.rows, None
    if settings.group_col:
        units, groups = len(census.groups), census.groups[: len(census.groups) * (len(census.groups) <= DEALT_UP_TO)]
        if units < 2:
            raise SparkCartError(f"groupCol {settings.group_col!r} has only one value, so no rows can validate.")
    if method == "none" or units < 2:
        return Validation()
    if method == "holdout" or (method == "auto" and census.rows > CROSS_VALIDATED_UP_TO):
        return Validation("holdout", 2, Folding(np.array([0, settings.holdout_fraction]), settings.seed, groups))
    folds = int(min(settings.num_folds, units))
    return Validation("cv", folds, Folding(np.arange(folds) / folds, settings.seed, groups))
