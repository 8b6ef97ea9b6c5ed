"""The label, resolved against the data: its classes, priors and costs, or its scale."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sparkcart.errors import SparkCartError, suggestion
from sparkcart.learn.table.census import Census
from sparkcart.limits import MAX_CLASSES
from sparkcart.settings import ClassifierSettings, Settings
from sparkcart.tree.levels import match_level, parse_level
from sparkcart.tree.schema import Target, spelling

_SMALL_LABEL = 100  # whole-number labels below this run from 0
_MOST_FRACTIONAL_CLASSES = 20


@dataclass(frozen=True)
class Outcome:
    """Growing knows only the classes that have rows, and a label divided by `scale`."""

    target: Target
    present: np.ndarray  # the positions in `target.classes` of the classes that have rows
    prior_factors: np.ndarray  # for each of those: case weight to weight under the priors
    growing_factors: np.ndarray  # and under the priors as the costs alter them
    costs: np.ndarray  # [actual, predicted]
    scale: float = 1.0

    @property
    def positive(self) -> int:
        """Among the classes that have rows."""
        return int(np.argmax(self.present == self.target.positive))


def resolve_outcome(target: Target, settings: Settings, census: Census) -> Outcome:
    if not isinstance(settings, ClassifierSettings):
        size = max(abs(census.least), abs(census.greatest))
        scale = 2.0 ** math.frexp(size)[1]  # a power of two changes no digit
        return Outcome(target, np.zeros(1, int), np.ones(1), np.ones(1), np.zeros((1, 1)), scale)

    target = _with_classes(target, settings, census)
    names = _Names(target)
    weights = np.array([census.classes.get(label, 0.0) for label in target.classes])
    present = np.flatnonzero(weights)
    shares = weights[present] / weights.sum()
    factors = np.zeros(len(weights))
    factors[present] = 1.0 if settings.priors == "data" else _priors(settings, names, present) / shares

    costs = _costs(settings, names)
    used = costs[np.ix_(present, present)]
    stakes = used.sum(axis=1) if len(present) > 1 else np.ones(1)
    if not stakes.all():
        name = target.class_name(present[stakes.argmin()])
        raise SparkCartError(f"costs makes every error on class {name!r} free. Give at least one a cost above 0.")
    growing = factors[present] * (stakes / stakes.max())

    if settings.positive_class is not None:
        positive = names.position(settings.positive_class, "positiveClass")
    else:
        events = [k for k in present if spelling(target.classes[k]).lower() in ("1", "true")]
        rarest = present[np.flatnonzero(shares <= shares.min() * (1 + 1e-10))[-1]]
        positive = int(events[0] if events else rarest)
    if settings.thresholds is not None and len(settings.thresholds) != len(weights):
        raise SparkCartError(
            f"thresholds has {len(settings.thresholds)} numbers, but needs one for each of the classes {names.listed}."
        )
    listed_costs = tuple(map(tuple, costs.tolist())) if settings.costs else ()
    target = replace(target, positive=positive, prior_factors=tuple(factors.tolist()), costs=listed_costs)
    return Outcome(target, present, factors[present], growing, used)


def check_classes(target: Target, census: Census) -> None:
    numbers = [float(label) for label in census.classes] if target.is_numeric else []
    fractional = any(not number.is_integer() for number in numbers)
    if len(census.classes) > (_MOST_FRACTIONAL_CLASSES if fractional else MAX_CLASSES):
        found = "continuous values" if fractional else f"more than the limit of {MAX_CLASSES:,} classes"
        fix = "Use CARTRegressor for a continuous label." if numbers else "Merge the rare classes."
        raise SparkCartError(f"labelCol {target.name!r} holds {found}. {fix}")
    if not all(map(math.isfinite, numbers)):
        raise SparkCartError(f"labelCol {target.name!r} holds an infinity, which cannot be a class. Set it to null.")


class _Names:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.all = [target.class_name(k) for k in range(len(target.classes))]
        self.listed = ", ".join(map(repr, self.all[:12])) + ", ..." * (len(self.all) > 12)

    def position(self, given: Any, setting: str) -> int:
        found = match_level(given, self.target.classes, self.target.dtype, self.target.class_names)
        if found is None:
            raise SparkCartError(
                f"{setting} names {given!r}, but the classes of {self.target.name!r} are {self.listed}."
                f"{suggestion(str(given), self.all)}"
            )
        return found


def _with_classes(target: Target, settings: ClassifierSettings, census: Census) -> Target:
    found = sorted(census.classes)
    kind, names = type(found[0]), target.class_names
    if target.is_numeric and all(label == int(label) >= 0 for label in found):
        if len(names) > MAX_CLASSES or len(names) <= found[-1]:
            names = ()
        if names or found[-1] < min(max(_SMALL_LABEL, 2 * len(found)), MAX_CLASSES):
            found = [kind(label) for label in range(max(int(found[-1]) + 1, len(names)))]
    else:
        names = ()
    if settings.label_order is None:
        return replace(target, classes=tuple(found), class_names=names)

    order = [match_level(given, found, target.dtype, names) for given in settings.label_order]
    if absent := [label for k, label in enumerate(found) if label in census.classes and k not in order]:
        raise SparkCartError(f"labelOrder lacks {absent[0]!r}, which {target.name!r} holds. List every class.")
    classes: list[Any] = [
        parse_level(given, target.dtype) if k is None else found[k] for given, k in zip(settings.label_order, order)
    ]
    if None in classes:
        raise SparkCartError(f"labelOrder is {settings.label_order}, but {target.name!r} is {target.dtype}.")
    if len(set(classes)) < len(classes):
        raise SparkCartError(f"labelOrder is {settings.label_order}, but must list each class once.")
    named = tuple(spelling(label) if k is None else names[k] for label, k in zip(classes, order)) if names else ()
    return replace(target, classes=tuple(classes), class_names=named)


def _priors(settings: ClassifierSettings, names: _Names, present: np.ndarray) -> np.ndarray:
    priors = np.ones(len(names.all))
    if isinstance(settings.priors, dict):
        priors[:] = 0
        for label, prior in settings.priors.items():
            priors[names.position(label, "priors")] = prior
        if not priors[present].all():
            name = names.all[present[priors[present].argmin()]]
            raise SparkCartError(f"priors lacks class {name!r}. Give a prior for each of {names.listed}.")
    return priors[present] / priors[present].sum()


def _costs(settings: ClassifierSettings, names: _Names) -> np.ndarray:
    costs = 1 - np.eye(len(names.all))
    for actual, row in (settings.costs or {}).items():
        for predicted, cost in row.items():
            costs[names.position(actual, "costs"), names.position(predicted, "costs")] = cost
    if costs.diagonal().any():
        name = names.all[costs.diagonal().argmax()]
        raise SparkCartError(f"costs charges for predicting {name!r} rightly, but a right answer must cost 0.")
    return costs
