"""A fit's record of its time, passes and bytes by phase, and its progress in the log."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from sparkcart.tree.fitted import Phase

log = logging.getLogger("sparkcart")


class Ledger:
    def __init__(self) -> None:
        self._costs: dict[str, Counter] = {}
        self._open: list[str] = []
        self._since = time.perf_counter()
        self._done = 0.0

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """Time goes to the innermost phase alone."""
        self._charge()
        self._open.append(name)
        try:
            yield
        finally:
            self._charge()
            self._open.pop()

    def note_pass(self, bytes_read: int, bytes_to_driver: int) -> None:
        if self._open:
            costs = self._costs.setdefault(self._open[-1], Counter())
            costs.update(passes=1, bytes_read=bytes_read, bytes_to_driver=bytes_to_driver)

    def progress(self, text: str, done: float | None = None) -> None:
        self._done = self._done if done is None else done
        log.info(text, extra={"progress": (text, self._done)})

    def phases(self) -> tuple[Phase, ...]:
        return tuple(Phase(name, **costs) for name, costs in self._costs.items())

    def _charge(self) -> None:
        now = time.perf_counter()
        if self._open:
            self._costs.setdefault(self._open[-1], Counter()).update({"seconds": now - self._since})
        self._since = now
