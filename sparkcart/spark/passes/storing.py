"""The tasks that make a table's blocks. They run in Python workers.

Their output, the *catalogue*, is what Spark caches. It has a row for each block, with either the block's path on the
executor's disk or its bytes, and a last row from each task with its totals.
"""

import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa
from pyspark import TaskContext

from sparkcart.data import ipc
from sparkcart.data.plan import ReadPlan
from sparkcart.data.profile import Profile, merged_profiles
from sparkcart.data.raw_block import RawBlock
from sparkcart.data.reading import BlockReader
from sparkcart.data.rows import Rows
from sparkcart.passes.memory import emptying
from sparkcart.spark.passes.executor_disk import make_task_folder, stop_if_abandoned, write_private
from sparkcart.spark.passes.worker import after_input, one_row, rows_of

CATALOGUE = pa.schema(
    [
        ("shard", pa.int64()),  # the number of the task that made the row
        ("checksum", pa.int64()),
        ("records", pa.int64()),  # 0 in a task's last row
        ("bytes", pa.int64()),
        ("path", pa.string()),
        ("content", pa.binary()),
        ("is_small", pa.bool_()),  # the task's blocks together are small enough to send to the driver
        ("lacks_disk", pa.bool_()),
        ("profile", pa.binary()),
    ]
)
PROFILES = pa.schema([CATALOGUE.field("profile")])

Checksummed = tuple[RawBlock | Rows, int]


@dataclass(frozen=True)
class Placement:
    """Where a task puts its blocks."""

    fit_name: str
    is_on_disk: bool  # else their bytes are carried through Spark
    may_spool: bool  # rows may touch the disk unencrypted
    small_records: int = 0  # a task with no more than these keeps its blocks in the catalogue
    small_bytes: int = 0

    @property
    def block_bytes(self) -> int:
        """Larger blocks are counted faster, but Spark handles large rows badly."""
        return (64 if self.is_on_disk else 16) << 20

    def store(self, blocks: Iterable[Checksummed]) -> Iterator[pa.RecordBatch]:
        """The catalogue's rows for these blocks."""
        shard, remaining = partition_id(), iter(blocks)
        first_blocks, contents = [], []
        for block, checksum in remaining:
            first_blocks.append((block, checksum))
            if sum(len(block) for block, _ in first_blocks) > self.small_records:
                break
            contents.append(ipc.to_bytes(block))
            if sum(content.size for content in contents) > self.small_bytes:
                break
        else:
            for (block, checksum), content in zip(first_blocks, contents):
                yield _block_row(shard, (block, checksum), content.size, content=content, is_small=True)
            return
        del block, contents
        every_block = chain(emptying(first_blocks), remaining)
        yield from self._write(shard, every_block) if self.is_on_disk else self._carry(shard, every_block)

    def _carry(self, shard: int, blocks: Iterable[Checksummed]) -> Iterator[pa.RecordBatch]:
        for block in blocks:
            content = ipc.to_bytes(block[0])
            yield _block_row(shard, block, content.size, content=content)

    def _write(self, shard: int, blocks: Iterable[Checksummed]) -> Iterator[pa.RecordBatch]:
        stop_if_abandoned(self.fit_name)
        folder = make_task_folder(self.fit_name, shard)
        if folder is None:
            yield one_row(CATALOGUE, shard=shard, checksum=0, records=0, bytes=0, lacks_disk=True)
            return
        try:
            for number, block in enumerate(blocks):
                write_private(block[0], path := folder / f"block-{number}")
                yield _block_row(shard, block, path.stat().st_size, path=str(path))
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        finally:
            stop_if_abandoned(self.fit_name)


@dataclass(frozen=True)
class ReadTask:
    plan: ReadPlan
    placement: Placement

    def __call__(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        reader = BlockReader(self.plan, self.placement.block_bytes)
        yield from after_input(
            self.placement.store(reader.blocks(batches)), CATALOGUE, batches, self.placement.may_spool
        )
        yield one_row(
            CATALOGUE, shard=partition_id(), checksum=0, records=0, bytes=0, profile=ipc.to_bytes(reader.profile)
        )


def profiles_in(rows: Iterable[dict]) -> Iterator[Profile]:
    return (ipc.from_bytes(row["profile"]) for row in rows if row["profile"] is not None)


def merge_profiles(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """A task that leaves the driver fewer profiles to merge."""
    profiles = profiles_in(rows_of(batches))
    if (first := next(profiles, None)) is not None:
        yield one_row(PROFILES, profile=ipc.to_bytes(merged_profiles(chain([first], profiles))))


def partition_id() -> int:
    context = TaskContext.get()
    assert context is not None
    return context.partitionId()


def _block_row(shard: int, block: Checksummed, size: int, **place: object) -> pa.RecordBatch:
    return one_row(CATALOGUE, shard=shard, checksum=block[1], records=len(block[0]), bytes=size, **place)
