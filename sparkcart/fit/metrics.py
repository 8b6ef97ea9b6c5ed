"""A fit's record of its time, passes and bytes by phase, and its progress in the log."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from sparkcart.tree.fitted import Phase

log = logging.getLogger("sparkcart")


class FitMetrics:
    def __init__(self) -> None:
        self._costs: dict[str, Counter] = defaultdict(Counter)
        self._open_phases: list[str] = []
        self._since = time.perf_counter()
        self._share_done = 0.0

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """Time goes to the innermost phase alone."""
        self._charge()
        self._open_phases.append(name)
        try:
            yield
        finally:
            self._charge()
            self._open_phases.pop()

    def count_pass(self, bytes_read: int, bytes_to_driver: int) -> None:
        if self._open_phases:
            self._costs[self._open_phases[-1]].update(passes=1, bytes_read=bytes_read, bytes_to_driver=bytes_to_driver)

    def progress(self, text: str, share_done: float | None = None) -> None:
        self._share_done = self._share_done if share_done is None else share_done
        log.info(text, extra={"progress": (text, self._share_done)})

    def phases(self) -> tuple[Phase, ...]:
        return tuple(Phase(name, **costs) for name, costs in self._costs.items())

    def _charge(self) -> None:
        now = time.perf_counter()
        if self._open_phases:
            self._costs[self._open_phases[-1]].update({"seconds": now - self._since})
        self._since = now
