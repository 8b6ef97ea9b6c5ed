"""Chooses the subtree, and the shrinkage, that the held rows favour."""

from collections.abc import Sequence

import numpy as np

from sparkcart.learn.assembly import Tallied
from sparkcart.learn.search import descriptions as d
from sparkcart.learn.values import losses
from sparkcart.settings import Settings
from sparkcart.tree.fitted import Fitted, PruningPath, Summary
from sparkcart.tree.pruning import sums_over_leaves

_TIE = 1e-9


def selected(main: Tallied, judges: Sequence[Tallied], settings: Settings) -> Fitted:
    """`judges` have held rows: the folds' trees, or `main` itself after a holdout, or none."""
    packed, squared = main.packed, main.packed.outcome.scale**2
    alphas = np.unique(np.append(main.alpha[np.isfinite(main.alpha)], 0.0))
    amounts = np.stack([np.ones(len(main.risk)), main.risk], axis=1)
    leaves, risk = sums_over_leaves(main.router.left, main.alpha, amounts, alphas).T

    alpha, curve = settings.ccp_alpha, np.full((2, len(alphas)), np.nan)
    shrinkages = [0.0] if settings.shrinkage == "auto" else [float(settings.shrinkage)]
    shrinkage = shrinkages[0]
    if judges:
        if settings.shrinkage == "auto":
            shrinkages += (2.0 ** np.arange(np.log2(packed.census.rows) + 1)).tolist()
        # A fold's tree stands in for each subtree at the middle of the range of alphas in which that one is best.
        middles = np.append(np.sqrt(alphas[:-1]) * np.sqrt(alphas[1:]), np.inf)
        curves = np.array([_curve(judges, middles, amount) for amount in shrinkages])
        step = slice(None) if alpha is None else [np.searchsorted(alphas * squared, alpha, side="right") - 1]
        least = curves[:, 0, step].min(axis=1)
        best = int(np.argmax(least <= least.min() * (1 + _TIE)))
        shrinkage, curve = shrinkages[best], curves[best]
        if alpha is None:
            lowest = np.flatnonzero(curve[0] <= curve[0].min() * (1 + _TIE))[-1]
            limit = (curve[0, lowest] + settings.se_rule * curve[1, lowest]) * (1 + _TIE)
            alpha = float(alphas[np.flatnonzero(curve[0] <= limit)[-1]] * squared)

    validation = packed.validation
    by_row = validation.folding is not None and validation.folding.groups is None
    summary = Summary(
        rows=int(packed.census.rows),
        rows_without_label=int(packed.census.unlabelled),
        excluded_columns=packed.columns.excluded,
        duplicate_share=float(packed.repeats / packed.census.rows) if by_row else None,
        pruning="ccpAlpha" if settings.ccp_alpha is not None else validation.method if judges else "none",
        pruning_loss=settings.pruning_loss,
        folds=len(judges) if validation.method == "cv" else 0,
        shrinkage=shrinkage,
    )
    path = PruningPath(
        alphas * squared, leaves.round().astype(np.int64), np.maximum(risk, 0) * squared, *curve * squared
    )
    return Fitted(main.tree(settings.impurity, shrinkage), alpha, path, summary)


def _curve(judges: Sequence[Tallied], alphas: np.ndarray, shrinkage: float) -> np.ndarray:
    """(2, alphas): the held rows' risk and its standard error."""
    sums, root = np.zeros((len(alphas), 3)), d.merged([judge.held[:1] for judge in judges])[0]
    for judge in judges:
        found = losses(judge.packed.outcome, judge.loss, judge.values(judge.growing, shrinkage), judge.held)
        sums += sums_over_leaves(judge.router.left, judge.alpha, found, alphas)
    outcome = judges[0].packed.outcome
    weight = root[d.CASE_WEIGHT] if outcome.target.is_regression else root[d.SUMS :] @ outcome.growing_factors
    risk, square = np.maximum(sums[:, 1:].T, 0) / sums[:, 0]
    return np.stack([risk, np.sqrt(np.maximum(square - risk**2, 0) * root[d.SQUARES]) / weight])
