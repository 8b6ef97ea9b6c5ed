"""Entropy: the information, in bits, that a row's side gives about its class."""

import numpy as np

from sparkcart.split.criteria.classification import ClassCriterion
from sparkcart.split.statistics import FIRST_SLOT, WEIGHT


class Entropy(ClassCriterion):
    name = "entropy"

    def class_term(self, part: float, weight: float, whole_part: float, whole: float) -> float:
        bits = 0.0
        if part > 0 and weight > 0 and whole_part > 0:
            bits += part * np.log2(part * whole / (weight * whole_part))
        if whole_part > part and whole > weight:
            bits += (whole_part - part) * np.log2((whole_part - part) * whole / ((whole - weight) * whole_part))
        return bits / whole

    def gain(self, left: np.ndarray, total: np.ndarray, node: np.void) -> float:
        bits = 0.0
        for k in range(FIRST_SLOT, FIRST_SLOT + self.slot_count()):
            bits += self.class_term(left[k], left[WEIGHT], total[k], total[WEIGHT])
        return bits

    def share_ceilings(self, shares: np.ndarray) -> np.ndarray:
        return np.ones(len(shares))
