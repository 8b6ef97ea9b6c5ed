"""The population stability index, which says how far rows have moved between a tree's leaves since training."""

import numpy as np


def comparable_shares(shares: np.ndarray, rows: float, other_shares: np.ndarray) -> np.ndarray:
    """An empty leaf would make the index infinite, so it is given half a row, or its expected share if that is less."""
    return np.where(shares > 0, shares, np.minimum(0.5 / rows, other_shares))


def stability_terms(now: np.ndarray, then: np.ndarray) -> np.ndarray:
    """Each leaf's term of the index, from its `comparable_shares` in a table and in training."""
    return (now - then) * np.log(np.divide(now, then, np.ones(len(now)), where=then > 0))
