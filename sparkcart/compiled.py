"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit

# Kernels allocate nothing, so they go without numba's reference counts: those cost more than an inner call does.
_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A loop that Python calls. It is cached on disk wherever numba can write."""
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no writable cache folder, as on some executors
        return njit(**_OPTIONS)(function)


def step(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that only kernels call."""
    return njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A step of an innermost loop."""
    return njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)
