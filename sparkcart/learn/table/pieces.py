"""Pieces: the rows of a block that an exchange sends to one task, and how that task joins them."""

from collections.abc import Iterator
from copy import deepcopy

import numpy as np

from sparkcart.learn.growth.records import Records, joined_beside_keys, taken
from sparkcart.learn.table.encoding import ALL_ROWS, Layout
from sparkcart.learn.table.packing import ROLES
from sparkcart.learn.table.plan import LABEL
from sparkcart.learn.table.store import BUCKET, Block

_ROWS, _KEYS = "rows", "keys"

LEAST_PIECE_ROWS = 512  # blocks are joined before they are cut, until pieces are about this large


def copied(columns: int) -> Layout:
    """The layout of pieces that carry their own keys."""
    return Layout({_KEYS: list(range(columns))}, columns)


def piece_fields(layout: Layout) -> list[str]:
    return [ROLES, *layout.key_fields]


def copy_piece(bucket: int, records: Records) -> Block:
    return Block({BUCKET: bucket, ROLES: records.beside_keys() | {_ROWS: ALL_ROWS}, _KEYS: records.keys})


def excerpt_piece(bucket: int, layout: Layout, block: Block, records: Records, rows: np.ndarray) -> Block:
    """Names some rows of the block, and passes its keys on unread."""
    roles = {name: taken(values, rows) for name, values in records.beside_keys().items()} | {_ROWS: rows}
    return Block({BUCKET: bucket, ROLES: roles} | {name: block.unread(name) for name in layout.key_fields})


def joined_pieces(layout: Layout, blocks: Iterator[Block]) -> Records | None:
    # Roles are copied, because each piece that stays mapped holds a file open.
    pieces = [(block, deepcopy(block[ROLES])) for block in blocks]
    if not pieces:
        return None
    rows = [roles.pop(_ROWS) for _, roles in pieces]
    others = joined_beside_keys([roles for _, roles in pieces])
    keys = np.empty((layout.columns, start := len(others[LABEL])), np.int64)
    while pieces:  # letting go of each in turn, so that the rows are never held twice
        block, roles = pieces.pop()
        start -= len(roles[LABEL])
        layout.copy_keys(block, rows.pop(), keys, start)
    return Records(keys, **others)
