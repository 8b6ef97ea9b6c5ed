"""A whole fit: check the settings, pack the table, grow the trees that validation needs, and choose."""

import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from sparkcart.errors import SparkCartError
from sparkcart.learn.assembly import Tallied, tallied
from sparkcart.learn.directives import directed_inputs, replayed
from sparkcart.learn.growth.levels import NO_FOLD, grow
from sparkcart.learn.ledger import Ledger
from sparkcart.learn.search import descriptions as d
from sparkcart.learn.selection import selected
from sparkcart.learn.table.packed import Packed, directions, pack_table
from sparkcart.learn.table.plan import Plan
from sparkcart.learn.table.store import RawTable
from sparkcart.learn.table.validation import HELD_OUT, requested_method
from sparkcart.settings import ClassifierSettings, Settings
from sparkcart.tree.fitted import Fitted

# Settings that differ freely among the fits that share grown trees, and among those that share a packed table.
_AFTER_GROWING = {
    *("max_depth", "ccp_alpha", "se_rule", "shrinkage", "pruning_loss", "pruning", "thresholds", "unseen_levels"),
    *("prediction_col", "probability_col", "raw_prediction_col", "leaf_col", "variance_col"),
}
_AFTER_PACKING = {
    *("impurity", "min_instances_per_node", "min_instances_per_split", "min_weight_fraction_per_node", "min_info_gain"),
    *("max_candidates", "guard_many_levels", "missing", "max_surrogates", "max_runner_ups", "monotone"),
    *("priors", "costs", "positive_class"),
}
_TREES_AT_ONCE_UP_TO = 160 << 20  # bytes of table; each tree that is growing holds its own copy of the codes


def check_settings(plan: Plan, settings: Settings) -> None:
    """What can be refused before any job runs."""
    requested_method(settings)
    directions(settings, tuple(column.feature for column in plan.inputs))
    directed_inputs(plan, settings)
    is_ordered = (
        isinstance(settings, ClassifierSettings) and settings.impurity == "ordered" and not settings.label_order
    )
    if is_ordered and plan.target.dtype == "string":
        raise SparkCartError(
            f"impurity='ordered' needs the order of the classes, but {plan.target.name!r} is text. Set labelOrder."
        )


def sharing_a_table(grid: Sequence[Settings]) -> list[list[int]]:
    return _alike(grid, lambda s: (repr(s.model_dump(exclude=_AFTER_GROWING | _AFTER_PACKING)), requested_method(s)))


def fit_grid(raw_table: RawTable, plan: Plan, grid: Sequence[Settings], ledger: Ledger) -> list[Fitted]:
    """Fits settings that share a table."""
    packed = pack_table(raw_table, plan, grid[0], directed_inputs(plan, grid[0]), ledger)
    fits: dict[int, Fitted] = {}
    for group in _alike(grid, lambda settings: repr(settings.model_dump(exclude=_AFTER_GROWING))):
        deepest = max((grid[i] for i in group), key=lambda settings: settings.max_depth)
        with ledger.phase("grow"):
            trees = _grow_all(packed.for_settings(deepest), deepest)
        with ledger.phase("prune"):
            for i in group:
                main, *folds = (tree.cut_to(grid[i].max_depth, grid[i].pruning_loss) for tree in trees)
                judges = [tree for tree in (main, *folds) if tree.held[0, d.ROWS] and tree.growing[0, d.ROWS]]
                fits[i] = selected(main, judges, grid[i])
    ledger.progress("Finished", 1.0)
    return [replace(fit, summary=replace(fit.summary, phases=ledger.phases())) for _, fit in sorted(fits.items())]


def _grow_all(packed: Packed, settings: Settings) -> list[Tallied]:
    """The main tree, then one for each fold of a cross-validation."""
    rules, validation = packed.rules(settings), packed.validation
    start = replayed(packed, rules, settings)
    held = [HELD_OUT] if validation.method == "holdout" else [NO_FOLD, *range(validation.folds)]

    def one(fold: int, spread: Callable = map) -> Tallied:
        draft = start.copy()
        grow(packed.table, rules, draft, draft.leaves(), settings.max_depth, fold, spread)
        return tallied(packed, rules, draft, fold, settings.pruning_loss)

    trees = []
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as threads:  # kernels release the GIL
        if packed.table.hand_off:  # Spark keeps the cores busy
            growing: Iterable[Tallied] = map(one, held)
        elif len(held) > 1 and packed.census.stored * packed.plan.row_bytes <= _TREES_AT_ONCE_UP_TO:
            growing = threads.map(one, held)
        else:
            growing = (one(fold, threads.map) for fold in held)
        for tree in growing:
            trees.append(tree)
            packed.ledger.progress(f"Grew tree {len(trees)} of {len(held)}", 0.3 + 0.65 * len(trees) / len(held))
    if not trees[0].growing[0, d.ROWS]:
        raise SparkCartError(f"holdoutFraction={settings.holdout_fraction} leaves no rows to grow on. Lower it.")
    return trees


def _alike(grid: Iterable[Settings], key: Callable[[Settings], Hashable]) -> list[list[int]]:
    groups: dict[Hashable, list[int]] = {}
    for position, settings in enumerate(grid):
        groups.setdefault(key(settings), []).append(position)
    return list(groups.values())
