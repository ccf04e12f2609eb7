"""One source for both devices.

A `formula` is a plain function of scalars and array elements. Numba compiles it into each `cpu_kernel`
that calls it, and CuPy into each `gpu_kernel`; only the loops around it differ.
"""

import contextlib
import functools
import hashlib
import inspect
import math
import warnings
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise. Unlike `fastmath=True`, this keeps NaN and infinity.
_OPTIONS = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}}
_formulas: set[Callable[..., Any]] = set()


def single(value: float) -> float:
    """A float32 constant. Under Numba, a float32 times a plain literal would become a float64."""
    return cast(float, np.float32(value))


def formula(function: Function) -> Function:
    """Let kernels call `function`. It stays callable from Python."""
    register_jitable(forceinline=True, **_OPTIONS)(function)
    _formulas.add(function)
    return function


def cpu_kernel(function: Function) -> Function:
    """Compile a serial loop that releases the GIL: Dask supplies the threads."""
    # Numba names its cache file after the function, and notices edits to that function's file alone.
    sources = b"".join(Path(name).read_bytes() for name in sorted(_source_files(function)))
    function.__qualname__ += "_" + hashlib.sha256(sources).hexdigest()[:12]
    kernel = numba.njit(nogil=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no folder is writable: compile in every process
        kernel.enable_caching()
    return cast(Function, kernel)


def gpu_kernel(function: Callable[..., None]) -> Any:
    """Compile the body of one GPU thread. Launch it as `kernel[blocks, threads](*arguments)`."""
    return _for_cupy(function, device=False)


def _globals_used(function: Callable[..., Any]) -> dict[str, Any]:
    names = function.__globals__
    return {name: names[name] for name in function.__code__.co_names if name in names}


def _is_formula(value: object) -> bool:
    return inspect.isfunction(value) and value in _formulas


def _source_files(function: Callable[..., Any]) -> set[str]:
    called = filter(_is_formula, _globals_used(function).values())
    return {function.__code__.co_filename}.union(*map(_source_files, called))


@functools.cache
def _for_cupy(function: Callable[..., Any], device: bool) -> Any:
    """A copy of `function` in which formulas and the functions of `math` mean their GPU versions."""
    import cupy
    from cupyx import jit

    names = dict(function.__globals__)
    for name, value in _globals_used(function).items():
        if _is_formula(value):
            names[name] = _for_cupy(value, device=True)
        elif inspect.isbuiltin(value) and value.__module__ == math.__name__:
            names[name] = getattr(cupy, value.__name__)
    # The second is raised at the first launch, in any thread, so neither can be silenced for a moment only.
    warnings.filterwarnings("ignore", "cupyx.jit.rawkernel is experimental|Decorator formula")
    return jit.rawkernel(device=device)(FunctionType(function.__code__, names))
