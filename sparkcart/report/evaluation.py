"""Fit figures, from a tally."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sparkcart.report.tally import ClassTally, ErrorTally, Tally
from sparkcart.tree.schema import Target
from sparkcart.tree.tree import Tree

TITLES = {
    "risk": "Risk",
    "accuracy": "Accuracy",
    "auc": "AUC",
    "ks": "KS",
    "brier": "Brier score",
    "logLoss": "Log loss",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
}
_LEAST_PROBABILITY = float(np.finfo(float).eps)  # keeps the log loss of a wrong pure leaf finite
_CLASSES_PRINTED = 30


class Evaluation(dict[str, Any]):
    """A dict of plain JSON values, each also an attribute. A figure that the rows leave undefined is None."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"This evaluation has no {name!r}. It has {', '.join(self)}.")
        return self[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]

    @property
    def confusionMatrix(self) -> pd.DataFrame:
        """The weight of each actual class (rows) and predicted class (columns)."""
        matrix = pd.DataFrame.from_dict(self.__getattr__("confusionMatrix"), orient="index")
        return matrix.rename_axis(index="actual", columns="predicted")

    @property
    def byClass(self) -> pd.DataFrame:
        """Each class against the rest."""
        return pd.DataFrame.from_dict(self.__getattr__("byClass"), orient="index").rename_axis(index="class")

    def figures(self) -> dict[str, str]:
        """Title -> figure, as text."""
        shown = {title: figure(self[name]) for name, title in TITLES.items() if name in self}
        if self["riskStandardError"] is not None:
            shown["Risk"] += f" ± {figure(self['riskStandardError'], 2)}"
        return shown

    def __repr__(self) -> str:
        lines = [f"Fit on {self['rows']:,} rows"]
        if self["weightCol"]:
            lines[0] += f", weighted by {self['weightCol']}"
        if self["rowsWithoutLabel"]:
            lines[0] += f" ({self['rowsWithoutLabel']:,} more have no label)"
        lines += [f"  {title:<12} {text}" for title, text in self.figures().items()]
        if "confusionMatrix" in self:
            lines.append(f"Positive class: {self['positiveClass']}")
            if self["unseenClasses"]:
                lines.append(f"Classes that training never saw: {', '.join(self['unseenClasses'])}")
            size = {"max_rows": _CLASSES_PRINTED, "max_cols": _CLASSES_PRINTED}
            lines += ["", self.confusionMatrix.to_string(float_format=figure, **size)]
        return "\n".join(lines)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))


def figure(number: float | None, digits: int = 4) -> str:
    """A number for people: this many significant digits, but all of its whole part."""
    if number is None or not math.isfinite(number):
        return "n/a"
    return f"{number:,.0f}" if 10 ** (digits - 1) <= abs(number) < 1e15 else f"{number:.{digits}g}"


class Scores(NamedTuple):
    """What a classifier says of each group."""

    probabilities: np.ndarray  # (groups, classes)
    predicted: np.ndarray  # (groups,) positions of classes
    trained: np.ndarray  # (classes,) whether the class had rows in training
    priors: np.ndarray | None = None  # None takes each class's share of the evaluated rows


def evaluate_tree(tally: Tally, tree: Tree, given_priors: bool) -> Evaluation:
    """From a tally by leaf. `given_priors` is false for priors="data", which follow the evaluated rows."""
    if isinstance(tally, ErrorTally):
        return evaluate_errors(tally, tree.predictions)
    assert isinstance(tally, ClassTally)
    priors = tree.totals[0] * tree.target.prior_factors if given_priors else None
    return evaluate_classes(tally, Scores(tree.value, tree.label, tree.totals[0] > 0, priors), tree.target)


def evaluate_classes(tally: ClassTally, scores: Scores, target: Target) -> Evaluation:
    known = len(target.classes)
    names = [*map(target.class_name, range(known)), *tally.unseen]
    weight, predicted = tally.weight, scores.predicted[tally.group]
    confusion = np.zeros((len(names), known))
    np.add.at(confusion, (tally.label, predicted), weight)
    actual = confusion.sum(axis=1)
    trained = np.pad(scores.trained, (0, len(tally.unseen)))
    listed, offered = np.flatnonzero(trained | (actual > 0)).tolist(), np.flatnonzero(scores.trained).tolist()
    columns = sorted({*offered, *np.unique(predicted).tolist()})  # costs can favour a class that had no rows

    costs = 1 - np.eye(len(names), known)
    if target.costs:
        costs[:known] = target.costs
    risk, standard_error = _risk(tally, costs[tally.label, predicted], actual, scores)

    truth = np.where(tally.label < known, scores.probabilities[tally.group, np.minimum(tally.label, known - 1)], 0)
    distance = (scores.probabilities**2).sum(axis=1)[tally.group] - 2 * truth + 1
    two_classes = len(offered) <= 2
    by_class = {position: _against_the_rest(tally, scores, confusion, position) for position in listed}
    positive = target.positive or 0
    ranked = [by_class[positive]] if two_classes and positive in offered else [by_class[each] for each in offered]
    amount = float if tally.weight_col else int
    return _evaluation(
        tally,
        risk=risk,
        riskStandardError=standard_error,
        accuracy=np.trace(confusion) / weight.sum(),
        auc=_mean([each["auc"] for each in ranked]),
        ks=_mean([each["ks"] for each in ranked]),
        brier=np.average(distance, weights=weight) / (2 if two_classes else 1),
        logLoss=np.average(-np.log(np.clip(truth, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)), weights=weight),
        positiveClass=names[positive],
        unseenClasses=[names[position] for position in listed if not trained[position]],
        confusionMatrix={names[i]: {names[j]: amount(confusion[i, j]) for j in columns} for i in listed},
        byClass={names[position]: figures for position, figures in by_class.items()},
    )


def evaluate_errors(tally: ErrorTally, predictions: np.ndarray) -> Evaluation:
    """`predictions` has an entry for each group."""
    weight, squares = tally.weight.sum(), tally.squared_error.sum()
    risk = squares / weight
    spread = tally.squared_loss_moment.sum() - 2 * risk * tally.loss_moment.sum() + risk**2 * tally.squared_weight.sum()
    offsets = predictions[tally.group] - predictions[tally.group[0]]
    offsets = offsets - (offsets @ tally.weight + tally.error.sum()) / weight
    variation = squares + 2 * offsets @ tally.error + offsets**2 @ tally.weight
    varies = tally.lowest.min() < tally.highest.max() and variation > 0
    return _evaluation(
        tally,
        risk=risk,
        riskStandardError=np.sqrt(np.maximum(spread, 0)) / weight,
        rmse=np.sqrt(risk),
        mae=tally.absolute_error.sum() / weight,
        r2=1 - squares / variation if varies else None,
    )


def _evaluation(tally: Tally, **figures: Any) -> Evaluation:
    return Evaluation(
        rows=round(tally.rows.sum()),
        rowsWithoutLabel=tally.rows_without_label,
        weightCol=tally.weight_col,
        frequencyCol=tally.frequency_col,
        **{name: _plain(value) if isinstance(value, float) else value for name, value in figures.items()},
    )


def _plain(number: float) -> float | None:
    return float(number) if math.isfinite(number) else None


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole > 0 else None


def _mean(figures: list[float | None]) -> float | None:
    defined = [each for each in figures if each is not None]
    return _ratio(sum(defined), len(defined))


def _risk(tally: ClassTally, cost: np.ndarray, actual: np.ndarray, scores: Scores) -> tuple[float, float]:
    """The expected cost and its standard error. Given priors make each class a stratum of that size."""
    shares = actual / actual.sum()
    if scores.priors is None:
        stratum, sizes, shares = np.zeros_like(tally.label), actual.sum(keepdims=True), np.ones(1)
    else:
        # A class without a prior keeps its share of the rows, and one without rows gives its prior up.
        stratum, sizes = tally.label, np.where(actual > 0, actual, 1)
        priors = np.pad(scores.priors, (0, len(tally.unseen))) * (actual > 0)
        shares[priors > 0] = priors[priors > 0] / priors.sum() * shares[priors > 0].sum()
    means = np.bincount(stratum, tally.weight * cost, len(sizes)) / sizes
    deviations = (shares / sizes)[stratum] * (cost - means[stratum])
    return shares @ means, np.sqrt(deviations**2 @ tally.squared_weight)


def _against_the_rest(tally: ClassTally, scores: Scores, confusion: np.ndarray, position: int) -> dict[str, Any]:
    groups, known = scores.probabilities.shape
    here = tally.label == position
    found: dict[str, Any] = {"rows": round(tally.rows[here].sum()), "precision": None, "recall": 0.0}
    found |= {"auc": None, "ks": None}
    if position >= known:
        return found
    hits = confusion[position, position]
    found["precision"] = _ratio(hits, confusion[:, position].sum())
    found["recall"] = _ratio(hits, confusion[position].sum())
    if here.any() and not here.all():
        rank = np.unique(scores.probabilities[:, position], return_inverse=True)[1][tally.group]
        events, others = (np.bincount(rank, tally.weight * mask, groups) for mask in (here, ~here))
        events, others = events / events.sum(), others / others.sum()
        found["auc"] = float(events @ (np.cumsum(others) - others / 2))
        found["ks"] = float(np.abs(np.cumsum(events - others)).max())
    return found
