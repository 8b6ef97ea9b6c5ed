"""What learning asks of the place where a table's blocks are kept. `spark/` provides it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

Note = TypeVar("Note")


class Unread(ABC):
    """A field that is read only if it is used, and otherwise passed on as it is."""

    @abstractmethod
    def read(self) -> Any: ...


class Block(dict[str, Any]):
    """Some thousands of rows, as named fields."""

    def unread(self, name: str) -> Any:
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def __getitem__(self, name: str) -> Any:
        value = super().__getitem__(name)
        return value.read() if isinstance(value, Unread) else value


# Two names in an emitted block are not fields.
STAMP = "stamp"  # a checksum of the rows that a block brings in from the user's table
BUCKET = "bucket"  # where `exchange` sends the block

Emit = Callable[[Block], None]
Task = Callable[[Iterator[Any], Emit], Note]  # runs once for each partition, and returns a note
Merge = Callable[[Sequence[Note]], Note]


class Store(Protocol):
    """Blocks in partitions. Tasks may be run again, so they have no effects but what they emit and return."""

    @property
    def cores(self) -> int: ...

    @property
    def holds_references(self) -> bool:
        """Whether passing on an unread field costs nothing, whatever its size."""

    @property
    def fan_in(self) -> int:
        """The most notes that reach the driver in one pass."""

    def reduce(self, label: str, reads: Sequence[str], task: Task[Note], merge: Merge[Note]) -> Note: ...

    def rebuild(
        self, label: str, reads: Sequence[str], task: Task[Note], writes: Sequence[str], merge: Merge[Note]
    ) -> tuple["Store", Note]:
        """Keeps the emitted blocks as a new store."""

    def exchange(self, reads: Sequence[str], task: Task[None], writes: Sequence[str], buckets: int) -> "Store":
        """The emitted blocks with a partition for each bucket, to be read once."""

    def collect(self, reads: Sequence[str]) -> list[Block]: ...

    def release(self) -> None: ...


class RawTable(Protocol):
    def pack(self, task: Task[Note], writes: Sequence[str], merge: Merge[Note]) -> tuple[Store, Note]:
        """The one read of the user's table. The task is given Arrow batches."""
