"""How a task finds the rows of some leaves. Blocks never change, so each pass routes their rows afresh."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sparkcart.learn.growth.memory import NO_CODES, grouped, places
from sparkcart.learn.growth.records import Records
from sparkcart.learn.search.counting import Grouped
from sparkcart.learn.search.rules import Rules
from sparkcart.learn.table.encoding import CODES, Layout
from sparkcart.learn.table.store import Block
from sparkcart.tree.routing import Router


@dataclass(frozen=True)
class Selection:
    layout: Layout
    tree: Router
    ids: np.ndarray
    held: int

    def places(self, records: Records) -> np.ndarray:
        return places(self.tree, self.ids, records, self.held)

    def rows(self, rules: Rules, blocks: Iterator[Block], coded: np.ndarray | None = None) -> Iterator[Grouped]:
        """`coded` lists the columns whose codes are needed, if not all are."""
        for block in blocks:
            records = self.layout.records(block)
            yield grouped(rules, records, block.get(CODES, NO_CODES), self.places(records), len(self.ids), coded)
