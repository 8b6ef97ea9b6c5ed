"""How a task finds the rows of some leaves. Blocks never change, so each pass routes their rows afresh."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sparkcart.learn.growth.memory import NO_CODES, grouped, places
from sparkcart.learn.growth.records import Records, taken
from sparkcart.learn.search.bins import Bins, Coder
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

    def rows(self, rules: Rules, blocks: Iterator[Block]) -> Iterator[Grouped]:
        for block in blocks:
            records = self.layout.records(block)
            yield grouped(rules, records, block.get(CODES, NO_CODES), self.places(records), len(self.ids))

    def recoded_rows(self, rules: Rules, blocks: Iterator[Block], bins: Bins, columns: np.ndarray) -> Iterator[Grouped]:
        """With the codes of these columns alone. Finding a few again costs less than reading them all."""
        coder = Coder(Bins(bins.lows[columns], bins.sizes[columns]), rules.is_float[columns])
        for rows in self.rows(rules, blocks):
            codes = np.empty((self.layout.columns, len(rows.members)), np.uint16)
            codes[columns] = coder.codes(np.stack([taken(rows.keys[column], rows.members) for column in columns]))
            yield rows._replace(codes=codes)
