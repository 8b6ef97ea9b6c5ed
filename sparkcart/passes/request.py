"""A request: something that the driver needs to know about a table's rows, as a map and a reduce."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator
from typing import Any, ClassVar, TypeVar

import numpy as np

from sparkcart.passes.task_block import TaskBlock

Outcome = TypeVar("Outcome")


class Request(ABC):
    """Each task maps its blocks to *pieces*, and all the pieces of one *part* are then reduced to one result.

    The executor decides where parts are reduced. Both steps may run more than once, so neither has any other effect.
    Pieces and results must be values that `data/ipc.py` can write.
    """

    phase: ClassVar[str]  # names the work in the fit's summary and in Spark's UI

    @abstractmethod
    def piece_bytes(self, tasks: int) -> np.ndarray:
        """(parts,) about how much this many tasks send to each part."""

    @abstractmethod
    def result_bytes(self) -> float:
        """About how much all the parts' results hold."""

    @abstractmethod
    def map(self, blocks: Iterable[TaskBlock]) -> Iterator[tuple[int, Any]]:
        """Pieces, each with the number of its part."""

    @abstractmethod
    def reduce(self, part: int, pieces: Iterator[Any]) -> Any:
        """There is at least one piece. The pieces may be changed in place."""


# Work that needs passes is a generator, and does no I/O. It yields the requests that it needs next, is sent each one's
# results, and at last returns its outcome. A request's results are those of its parts that had pieces, in order.
Steps = Generator[list[Request], list[list[Any]], Outcome]


def together(work: list[Steps[Outcome]]) -> Steps[list[Outcome]]:
    """Lets several pieces of work share their passes."""
    outcomes: list[Any] = [None] * len(work)
    replies: dict[int, Any] = dict.fromkeys(range(len(work)))
    while True:
        asked = {}
        for position, reply in replies.items():
            try:
                asked[position] = work[position].send(reply)
            except StopIteration as end:
                outcomes[position] = end.value
        if not asked:
            return outcomes
        results = iter((yield [request for requests in asked.values() for request in requests]))
        replies = {position: [next(results) for _ in requests] for position, requests in asked.items()}
