"""The statistics of every node of a grown tree, for some selection of rows."""

import numpy as np

from sparkcart.data.arrays import runs_within
from sparkcart.passes.request import Request, Steps
from sparkcart.split.criteria.base import Criterion
from sparkcart.split.requests import NodeBatch, StatisticsRequest
from sparkcart.split.statistics import merged_statistics
from sparkcart.tree.structure import depth_slices


def measure_leaves(criterion: Criterion, leaves: NodeBatch, most_bytes: int) -> Steps[np.ndarray]:
    """Their statistics, measured again if their centres prove poor. No pass returns more than `most_bytes`."""
    leaf_bytes = criterion.blank_statistics(np.zeros(1)).nbytes
    parts = []
    for run in runs_within(np.full(len(leaves.ids), leaf_bytes), most_bytes):
        centres: np.ndarray | None = leaves.centres[run]
        while centres is not None:
            requests: list[Request] = [StatisticsRequest(NodeBatch(leaves.tree, leaves.ids[run], centres), criterion)]
            [[statistics]] = yield requests
            centres = criterion.better_centres(statistics)
        parts.append(statistics)
    return np.concatenate(parts)


def with_inner_nodes(criterion: Criterion, left: np.ndarray, leaf_statistics: np.ndarray) -> np.ndarray:
    """The statistics of all the nodes of a breadth-first tree, from those of its leaves in order."""
    statistics = np.empty((len(left), leaf_statistics.shape[1]))
    statistics[left < 0] = leaf_statistics
    for nodes in depth_slices(left)[-2::-1]:
        inner = nodes.start + np.flatnonzero(left[nodes] >= 0)
        children = [statistics[left[inner]], statistics[left[inner] + 1]]
        statistics[inner] = merged_statistics(criterion.about_one_centre(children))
    return statistics
