"""How kernels are compiled."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit

# Kernels allocate nothing, so they go without numba's reference counts: those cost more than an inner call does.
_OPTIONS: dict[str, Any] = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_STEP_OPTIONS: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}

# numba notices a change only in a kernel's own file. These hold the steps and constants that other files' kernels use.
_SHARED = [Path(__file__).parent / "tree/routing.py", *sorted(Path(__file__).parent.glob("learn/search/*.py"))]
_EDITION = zlib.crc32(b"".join(path.read_bytes() for path in _SHARED))


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A loop that Python calls. It is cached on disk wherever numba can write."""
    function.__qualname__ += f"_{_EDITION:x}"  # part of the cached file's name
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no writable cache folder, as on some executors
        return njit(**_OPTIONS)(function)


def step(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that only kernels call."""
    return njit(**_STEP_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A step of an innermost loop."""
    return njit(forceinline=True, **_STEP_OPTIONS)(function)
