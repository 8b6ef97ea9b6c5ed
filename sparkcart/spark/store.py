"""Blocks kept as a DataFrame, in Spark's cache or under stagingDir. Every pass is one `mapInArrow` job."""

import shutil
import tempfile
import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from pyspark import StorageLevel
from pyspark.sql import DataFrame, Row, SparkSession

from sparkcart.errors import SparkCartError
from sparkcart.learn.ledger import Ledger
from sparkcart.learn.table.store import BUCKET, STAMP, Block, Merge, Note, Task
from sparkcart.spark import cluster, storage
from sparkcart.spark.cells import Cell
from sparkcart.spark.stages import NOTE, READ, STAMP_RANGE, STAMPS, WRITTEN, Stage, listing_note, merge_notes

FAN_IN = 8  # more notes than this are first merged on executors...
MERGED_TO = 2  # ...until this few are left, which lets each be larger
PARTITION_BYTES = 256 << 20  # Spark 3.5 gives a task a whole partition as one Arrow batch


def notes_to_driver(partitions: int) -> int:
    return partitions if partitions <= FAN_IN else MERGED_TO


class Workspace(ExitStack):
    """All that one fit keeps outside the driver's memory. Closing it leaves nothing behind."""

    def __init__(self, spark: SparkSession, staging_dir: str | None, ledger: Ledger) -> None:
        super().__init__()
        self.spark, self.staging_dir, self.ledger = spark, staging_dir, ledger
        self.stamps: int | None = None
        scratch = None if staging_dir else cluster.shared_scratch(spark)
        self.folder = scratch and self.enter_context(tempfile.TemporaryDirectory("", "sparkcart-", scratch, True))

    def scratch(self, owner: ExitStack) -> str | None:
        """A folder for cells that go when their owner is closed."""
        if not self.folder:
            return None
        folder = tempfile.mkdtemp(dir=self.folder)
        owner.callback(shutil.rmtree, folder, ignore_errors=True)
        return folder

    def keep(self, frame: DataFrame, bound: int, merge: Merge[Note], owner: ExitStack) -> tuple["FrameStore", Note]:
        """Computes a stage's output, which has at most `bound` partitions, and keeps it until the owner is closed."""
        frame = self._staged(frame, owner) if self.staging_dir else self._cached(frame, owner)
        last_rows = frame.where(f"{STAMPS} is not null")
        totals = last_rows.select(STAMPS, READ, WRITTEN, *[NOTE] * (bound <= FAN_IN)).collect()
        if not totals:
            raise SparkCartError("The table has no rows. Check its path and any filter on it.")
        note = self.merged(totals, merge) if bound <= FAN_IN else self.gather(last_rows, len(totals), merge)

        return FrameStore(self, frame, *self._partitioning([row[WRITTEN] for row in totals]), owner), note

    def _partitioning(self, sizes: list[int]) -> tuple[int, bool]:
        """How many partitions a pass should have, and whether the blocks must be shuffled to make them even.

        Each task has a start-up cost and sends a whole histogram, so they are few.
        """
        total, cores = sum(sizes), cluster.cores(self.spark)
        waves = 1 if self.folder else -(-total // (PARTITION_BYTES * cores))
        wanted = cores * (waves if self.spark.version.startswith("3.") else min(waves, 4))
        wanted = max(min(wanted, total // (8 << 20) + 1), 1)
        # Shuffling file names costs next to nothing, and shuffling bytes as much as several passes.
        leftover = len(sizes) % wanted if self.folder else 0
        uneven = wanted > 1 and bool(leftover or max(sizes) > (1.1 if self.folder else 2.5) * total / wanted)
        return wanted if uneven else min(wanted, len(sizes)), uneven

    def gather(self, last_rows: DataFrame, partitions: int, merge: Merge[Note]) -> Note:
        """Merges the notes of a stage's tasks."""
        with ExitStack() as passing:
            most = notes_to_driver(partitions)
            while partitions > most:
                partitions = -(-partitions // FAN_IN)
                stage = Stage(partial(merge_notes, merge), [NOTE], [], self.scratch(passing))
                notes = last_rows.selectExpr(f"{STAMPS} as {STAMP}", READ, NOTE).repartition(partitions)
                last_rows = notes.mapInArrow(stage.run, stage.schema)
            return self.merged(last_rows.select(STAMPS, READ, NOTE).collect(), merge)

    def merged(self, last_rows: list[Row], merge: Merge[Note]) -> Note:
        self.check(sum(row[STAMPS] for row in last_rows))
        cells = [Cell(row[NOTE]) for row in last_rows]
        self.ledger.note_pass(sum(row[READ] for row in last_rows), sum(cell.size for cell in cells))
        return merge([note for cell in cells for note in cell.read()])

    def check(self, stamps: int) -> None:
        """Spark recomputes lost blocks from the user's table, which must then give the same rows."""
        self.stamps = stamps % STAMP_RANGE if self.stamps is None else self.stamps
        if stamps % STAMP_RANGE != self.stamps:
            raise SparkCartError(
                "The table gave different rows when Spark read part of it again, as rand(), limit() or a changing "
                "source can. Save or checkpoint it before fitting, or set stagingDir."
            )

    def _cached(self, frame: DataFrame, owner: ExitStack) -> DataFrame:
        try:
            frame = frame.persist(StorageLevel.MEMORY_AND_DISK_DESER)
        except Exception as refusal:
            raise SparkCartError(
                f"Spark refused to cache the table. Set stagingDir to a shared folder. ({refusal})"
            ) from refusal
        owner.callback(frame.unpersist, blocking=True)
        return frame

    def _staged(self, frame: DataFrame, owner: ExitStack) -> DataFrame:
        path = f"{str(self.staging_dir).rstrip('/')}/sparkcart-{uuid.uuid4().hex}"
        owner.callback(storage.remove, self.spark, path)
        # Rows are megabytes each, and Parquet by default looks at a row group's size only every 100 rows.
        sizing = {"parquet.page.size.row.check.min": "1", "parquet.page.size.row.check.max": "1"}
        frame.write.options(compression="none", **sizing, **{"parquet.enable.dictionary": "false"}).parquet(path)
        return self.spark.read.schema(frame.schema).parquet(path)


@dataclass(frozen=True)
class UserTable:
    workspace: Workspace
    frame: DataFrame
    batch_rows: int

    def pack(self, task: Task[Note], writes: Sequence[str], merge: Merge[Note]) -> tuple["FrameStore", Note]:
        workspace, spark = self.workspace, self.workspace.spark
        bound = 4 * cluster.cores(spark)  # against thousands of tiny partitions
        if not workspace.folder:
            # More executors may yet come, and blocks take several times the room of compressed files.
            bound = max(
                bound, cluster.shuffle_partitions(spark), 8 * cluster.estimated_bytes(self.frame) // PARTITION_BYTES
            )
        # These files outlive their store, because later ones name them.
        stage = Stage(partial(listing_note, task), None, writes, workspace.folder)
        with cluster.labelled(spark, "read the table", self.batch_rows):
            packed = self.frame.coalesce(bound).mapInArrow(stage.run, stage.schema)
            return workspace.keep(packed, bound, merge, workspace.enter_context(ExitStack()))


class FrameStore:
    def __init__(self, workspace: Workspace, frame: DataFrame, partitions: int, uneven: bool, owner: ExitStack) -> None:
        self._workspace, self._frame, self._owner = workspace, frame, owner
        self._partitions, self._uneven = partitions, uneven
        self._is_kept = True

    @property
    def cores(self) -> int:
        return cluster.cores(self._workspace.spark)

    @property
    def holds_references(self) -> bool:
        return bool(self._workspace.folder)

    @property
    def fan_in(self) -> int:
        return notes_to_driver(self._partitions)

    def reduce(self, label: str, reads: Sequence[str], task: Task[Note], merge: Merge[Note]) -> Note:
        with ExitStack() as passing, cluster.labelled(self._workspace.spark, label):
            stage = Stage(partial(listing_note, task), reads, [], self._workspace.scratch(passing))
            return self._workspace.gather(self._run(stage), self._partitions, merge)

    def rebuild(
        self, label: str, reads: Sequence[str], task: Task[Note], writes: Sequence[str], merge: Merge[Note]
    ) -> tuple["FrameStore", Note]:
        owner = self._workspace.enter_context(ExitStack())
        stage = Stage(partial(listing_note, task), reads, writes, self._workspace.scratch(owner))
        with cluster.labelled(self._workspace.spark, label):
            return self._workspace.keep(self._run(stage), self._partitions, merge, owner)

    def exchange(self, reads: Sequence[str], task: Task[None], writes: Sequence[str], buckets: int) -> "FrameStore":
        owner = self._workspace.enter_context(ExitStack())
        stage = Stage(task, reads, writes, self._workspace.scratch(owner), cluster.partition_keys(buckets))
        moved = FrameStore(self._workspace, self._run(stage).repartition(buckets, BUCKET), buckets, False, owner)
        moved._is_kept = False
        return moved

    def collect(self, reads: Sequence[str]) -> list[Block]:
        with cluster.labelled(self._workspace.spark, "collect the small table"):
            rows = self._frame.selectExpr(STAMP, *reads).collect()
        self._workspace.check(sum(row[STAMP] for row in rows))
        blocks = [{name: Cell(cell) for name, cell in zip(reads, row[1:])} for row in rows if row[1] is not None]
        self._workspace.ledger.note_pass(0, sum(cell.size for block in blocks for cell in block.values()))
        return list(map(Block, blocks))

    def release(self) -> None:
        self._owner.close()

    def _run(self, stage: Stage) -> DataFrame:
        # What was read to make a kept table has been counted already.
        frame = self._frame.selectExpr(STAMP, f"0L as {READ}" if self._is_kept else READ, *stage.reads or ())
        frame = frame.repartition(self._partitions) if self._uneven else frame.coalesce(self._partitions)
        return frame.mapInArrow(stage.run, stage.schema)
