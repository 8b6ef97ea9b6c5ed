"""The gain of a split, and a bound on the gain of every cut inside a cell of rows.

Each gain is a sum, a maximum or a norm of terms that are convex in two of the left side's sums. A convex function
peaks at a corner, so the corners of what a cell could add to the left side bound all the cuts inside it.
"""

import numpy as np

from sparkcart.compiled import inlined, kernel, step
from sparkcart.learn.search.rules import (
    ABOVE,
    AGREEMENT,
    BELOW,
    COUNT,
    ENTROPY,
    FIRST,
    GINI,
    LSD,
    ORDERED,
    TWOING,
    WEIGHT,
    Rules,
)

# What the search knows of a node.
NODE = np.dtype(
    [
        ("floor", np.float64),  # the least score worth having
        ("centre", np.float64),  # LSD: what deviations are measured from
        ("least", np.float64),  # of the label
        ("greatest", np.float64),
        ("lower", np.float64),  # monotone: the children's values must lie between these
        ("upper", np.float64),
        ("ceiling", np.float64),  # no split can gain more
        ("effective_rows", np.float64),
    ]
)


@inlined
def contest(rules: Rules, node_total: np.ndarray, missing: np.ndarray, total: np.ndarray) -> float:
    """Fills `total` with the sums of the rows that a column is scored on, and returns the factor on its gains."""
    for k in range(len(total)):
        total[k] = node_total[k] if rules.learn_missing else node_total[k] - missing[k]
    if rules.criterion == AGREEMENT:
        return 1 / (node_total[FIRST] + node_total[FIRST + 1])
    return total[WEIGHT] / node_total[WEIGHT]


@inlined
def _squares(part: float, weight: float, whole_part: float, whole: float) -> float:
    """pL pR d², where d is how far the sides differ in `part` per unit of weight."""
    spread = weight * (whole - weight)
    excess = part - weight * (whole_part / whole)
    return excess * excess / spread if spread > 0 else 0.0


@step
def _bits(part: float, weight: float, whole_part: float, whole: float) -> float:
    """One class's term of the entropy gain."""
    bits = 0.0
    if part > 0 and weight > 0 and whole_part > 0:
        bits += part * np.log2(part * whole / (weight * whole_part))
    if whole_part > part and whole > weight:
        bits += (whole_part - part) * np.log2((whole_part - part) * whole / ((whole - weight) * whole_part))
    return bits / whole


@inlined
def gain(criterion: int, left: np.ndarray, total: np.ndarray) -> float:
    if criterion == AGREEMENT:
        lean = left[FIRST] - left[FIRST + 1]
        return max(total[FIRST + 1] + lean, total[FIRST] - lean)
    weight, whole = left[WEIGHT], total[WEIGHT]
    if criterion == LSD:
        return _squares(left[ABOVE] + left[BELOW], weight, total[ABOVE] + total[BELOW], whole)
    found = 0.0
    if criterion == ENTROPY:
        for k in range(FIRST, len(left)):
            found += _bits(left[k], weight, total[k], whole)
        return found
    if len(left) == FIRST + 2:
        return (2 if criterion == GINI else 4) * _squares(left[FIRST], weight, total[FIRST], whole)
    share, running = weight / whole, 0.0
    for k in range(FIRST, len(left)):
        excess = left[k] - share * total[k]
        if criterion == GINI:
            found += excess * excess
        elif criterion == TWOING:
            found += abs(excess)
        else:
            running += excess
            found = max(found, 2 * abs(running))
    spread = weight * (whole - weight)
    return (found if criterion == GINI else found * found) / spread if spread > 0 else 0.0


@inlined
def bound(criterion: int, left: np.ndarray, cell: np.ndarray, total: np.ndarray, node: np.void) -> float:
    """The most that `left` can gain by taking some, but not all, of the rows of `cell`."""
    if criterion == AGREEMENT:
        lean = left[FIRST] - left[FIRST + 1]
        return max(total[FIRST + 1] + lean + cell[FIRST], total[FIRST] - lean + cell[FIRST + 1])
    weight, whole = left[WEIGHT], total[WEIGHT]
    if criterion == LSD:
        # Any row is a blend of the node's greatest label, its least and its centre: three classes, in effect.
        high = cell[ABOVE] / (node["greatest"] - node["centre"]) if cell[ABOVE] > 0 else 0.0
        low = cell[BELOW] / (node["least"] - node["centre"]) if cell[BELOW] < 0 else 0.0
        part, whole_part = left[ABOVE] + left[BELOW], total[ABOVE] + total[BELOW]
        return max(
            _squares(part + cell[ABOVE], weight + high, whole_part, whole),
            _squares(part + cell[ABOVE], weight + cell[WEIGHT] - low, whole_part, whole),
            _squares(part + cell[BELOW], weight + low, whole_part, whole),
            _squares(part + cell[BELOW], weight + cell[WEIGHT] - high, whole_part, whole),
        )
    if len(left) == FIRST + 2 and criterion != ENTROPY:
        return (2 if criterion == GINI else 4) * max(
            _squares(left[FIRST] + cell[FIRST], weight + cell[FIRST], total[FIRST], whole),
            _squares(left[FIRST], weight + cell[FIRST + 1], total[FIRST], whole),
        )
    return _bound_by_class(criterion, left, cell, total)


@step
def _bound_by_class(criterion: int, left: np.ndarray, cell: np.ndarray, total: np.ndarray) -> float:
    # Each term is bounded at its own best corner: 4 evaluations a class, where the box has 2^classes corners.
    weight, whole = left[WEIGHT], total[WEIGHT]
    found = part = inside = whole_part = 0.0
    for k in range(FIRST, len(left)):
        if criterion == ORDERED:
            part, inside, whole_part = part + left[k], inside + cell[k], whole_part + total[k]
        else:
            part, inside, whole_part = left[k], cell[k], total[k]
        if whole_part == 0:
            continue
        term = 0.0
        for own in (0.0, inside):
            for others in (0.0, cell[WEIGHT] - inside):
                if criterion == ENTROPY:
                    term = max(term, _bits(part + own, weight + own + others, whole_part, whole))
                else:
                    term = max(term, _squares(part + own, weight + own + others, whole_part, whole))
        if criterion == ORDERED:
            found = max(found, 4 * term)
        else:
            found += np.sqrt(term) if criterion == TWOING else term
    return found * found if criterion == TWOING else found


@inlined
def is_legal(rules: Rules, node: np.void, direction: int, left: np.ndarray, total: np.ndarray) -> bool:
    if left[COUNT] < rules.min_leaf or total[COUNT] - left[COUNT] < rules.min_leaf:
        return False
    return not rules.constrained or _meets_constraints(rules, node, direction, left, total)


@step
def _meets_constraints(rules: Rules, node: np.void, direction: int, left: np.ndarray, total: np.ndarray) -> bool:
    if rules.criterion == LSD:
        weight, whole = left[WEIGHT], total[WEIGHT]
        part, whole_part, centre = left[ABOVE] + left[BELOW], total[ABOVE] + total[BELOW], node["centre"]
    else:
        weight = whole = centre = 0.0
        for k in range(len(rules.class_factors)):
            weight += left[FIRST + k] / rules.class_factors[k]
            whole += total[FIRST + k] / rules.class_factors[k]
        part, whole_part = left[FIRST + rules.positive], total[FIRST + rules.positive]
    if min(weight, whole - weight) < rules.min_weight:
        return False
    low = centre + part / left[WEIGHT]
    high = centre + (whole_part - part) / (total[WEIGHT] - left[WEIGHT])
    slack = 1e-10 * (node["greatest"] - node["least"])
    inside = min(low, high) >= node["lower"] - slack and max(low, high) <= node["upper"] + slack
    return inside and direction * (high - low) >= 0


@inlined
def chance_gain(criterion: int, node: np.void, levels: int) -> float:
    """What a column with this many levels in the node can gain with no bearing on the label.

    Its levels explain a share of the node's variation that is chi-squared over the rows: take the mean and two
    standard deviations. Agreement grows with the square root of that share.
    """
    share = (levels - 1 + 2 * np.sqrt(2.0 * (levels - 1))) / max(node["effective_rows"] - 1, 1.0)
    return node["ceiling"] * (np.sqrt(share) if criterion == AGREEMENT else share)


@kernel
def split_gain(criterion: int, left: np.ndarray, total: np.ndarray) -> float:
    return gain(criterion, left, total)
