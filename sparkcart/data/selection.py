"""Which rows a tree sees, and how many copies of each."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from sparkcart.data.folds import Folding
from sparkcart.data.rows import Rows


class RowSelection(ABC):
    @abstractmethod
    def copies(self, rows: Rows) -> np.ndarray:
        """(rows,) float64: a whole number for each record, which is 0 if the tree does not see it."""


@dataclass(frozen=True)
class AllRows(RowSelection):
    def copies(self, rows: Rows) -> np.ndarray:
        return rows.copies_or_ones()


@dataclass(frozen=True, eq=False)
class InsideFold(RowSelection):
    """The rows that validate a tree."""

    folding: Folding
    fold: int

    def copies(self, rows: Rows) -> np.ndarray:
        return self.folding.copies_in(rows, self.fold)


@dataclass(frozen=True, eq=False)
class OutsideFold(RowSelection):
    """The rows that the tree grows on."""

    folding: Folding
    fold: int

    def copies(self, rows: Rows) -> np.ndarray:
        return rows.copies_or_ones() - self.folding.copies_in(rows, self.fold)
