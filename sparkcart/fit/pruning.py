"""Chooses the subtree, and the shrinkage, that the held rows favour."""

from collections.abc import Sequence

import numpy as np

from sparkcart.fit.measured_tree import MeasuredTree
from sparkcart.fit.node_values import node_values
from sparkcart.settings import Settings
from sparkcart.split.statistics import ROWS, SQUARES, WEIGHT
from sparkcart.tree.fitted import Fitted, PruningPath, Summary
from sparkcart.tree.pruning import sums_over_leaves

_TIE = 1e-9


def prune(trees: Sequence[MeasuredTree], settings: Settings) -> Fitted:
    """The first tree is the model's. Those that have held rows validate it: the folds' trees, or itself, or none."""
    main, *_ = trees = [tree.cut_to(settings.max_depth, settings.pruning_loss) for tree in trees]
    validators = [tree for tree in trees if tree.held[0, ROWS] and tree.growing[0, ROWS]]
    alphas = np.unique(np.append(main.alpha[np.isfinite(main.alpha)], 0.0))
    amounts = np.stack([np.ones(len(main.risk)), main.risk], axis=1)
    leaves, risk = sums_over_leaves(main.router.left, main.alpha, amounts, alphas).T

    alpha, scale = settings.ccp_alpha, main.risk_scale
    shrinkage = 0.0 if settings.shrinkage == "auto" else float(settings.shrinkage)
    curve = np.full((2, len(alphas)), np.nan)
    if validators:
        shrinkages = [shrinkage]
        if settings.shrinkage == "auto":
            shrinkages += (2.0 ** np.arange(np.log2(main.table.profile.rows) + 1)).tolist()
        # A fold's tree stands in for each subtree at the middle of the range of alphas in which that one is best.
        middles = np.append(np.sqrt(alphas[:-1]) * np.sqrt(alphas[1:]), np.inf)
        curves = np.array([_validation_curve(validators, middles, amount) for amount in shrinkages])
        steps = slice(None) if alpha is None else [np.searchsorted(alphas * scale, alpha, side="right") - 1]
        least_risks = curves[:, 0, steps].min(axis=1)
        best = int(np.argmax(least_risks <= least_risks.min() * (1 + _TIE)))
        shrinkage, curve = shrinkages[best], curves[best]
        if alpha is None:
            alpha = float(alphas[_chosen_step(curve, settings.se_rule)] * scale)

    path = PruningPath(alphas * scale, leaves.round().astype(np.int64), np.maximum(risk, 0) * scale, *curve * scale)
    return Fitted(main.tree(shrinkage), alpha, path, _summary(main, len(validators), shrinkage, settings))


def _chosen_step(curve: np.ndarray, standard_errors: float) -> int:
    """The smallest subtree within so many standard errors of the least risk."""
    risks, errors = curve
    lowest = np.flatnonzero(risks <= risks.min() * (1 + _TIE))[-1]
    return int(np.flatnonzero(risks <= (risks[lowest] + standard_errors * errors[lowest]) * (1 + _TIE))[-1])


def _validation_curve(validators: Sequence[MeasuredTree], alphas: np.ndarray, shrinkage: float) -> np.ndarray:
    """(2, alphas): the held rows' risk and its standard error."""
    sums, weight, squares = np.zeros((len(alphas), 3)), 0.0, 0.0
    for tree in validators:
        criterion = tree.parameters.criterion
        losses = criterion.losses(
            tree.loss, node_values(tree.parameters, tree.router, tree.growing, shrinkage), tree.held
        )
        sums += sums_over_leaves(tree.router.left, tree.alpha, losses, alphas)
        weight, squares = weight + criterion.sums_of(tree.held[:1])[0, WEIGHT], squares + tree.held[0, SQUARES]
    risk, mean_square = np.maximum(sums[:, 1:].T, 0) / sums[:, 0]
    return np.stack([risk, np.sqrt(np.maximum(mean_square - risk**2, 0) * squares) / weight])


def _summary(main: MeasuredTree, validators: int, shrinkage: float, settings: Settings) -> Summary:
    table, method = main.table, main.table.validation.method if validators else "none"
    has_fold_column = settings.group_col or settings.fold_col or settings.validation_indicator_col
    draws_by_row = table.validation.folding is not None and not has_fold_column
    return Summary(
        rows=int(table.profile.rows),
        rows_without_label=int(table.profile.unlabelled_rows),
        excluded_columns=table.columns.excluded,
        duplicate_share=table.copies.copy_share if table.copies and draws_by_row else None,
        pruning=method if settings.ccp_alpha is None else "ccpAlpha",
        pruning_loss=settings.pruning_loss,
        folds=validators if method == "cv" else 0,
        shrinkage=shrinkage,
    )
