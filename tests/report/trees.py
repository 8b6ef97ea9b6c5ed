"""Trees of shapes that random ones do not take."""

from dataclasses import replace

import numpy as np

from sparkcart.tree import routing as r
from sparkcart.tree.plain import NODE_ARRAYS
from sparkcart.tree.schema import Feature, Kind
from tests.random_trees import random_tree


def chain(depth, columns):
    """A regression whose split at depth d sends `x{d % columns} <= d` to a leaf of one row."""
    nodes = np.arange(2 * depth + 1)
    inner = nodes[:-1:2]
    conditions = np.zeros(depth, r.CONDITION)
    conditions["node"], conditions["column"], conditions["strength"] = inner, np.arange(depth) % columns, 1
    count = np.where(nodes % 2, 1, depth + 1 - nodes // 2)
    stump = random_tree(0, 0, ())
    arrays = {name: getattr(stump, name).repeat(len(nodes), axis=0) for name in NODE_ARRAYS}
    arrays["left"][inner] = inner + 1
    arrays.update(count=count, totals=count[:, None] * 1.0, share=count / count[0], value=np.sin(nodes)[:, None])
    return replace(
        stump,
        features=tuple(Feature(f"x{i}", Kind.FLOAT, "double") for i in range(columns)),
        conditions=conditions,
        thresholds=np.arange(depth, dtype=float).astype(object),
        **arrays,
    )
