"""Array types and Numba decorators for the compiled search."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int32]
INF = math.inf


def compile_kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Compile `function` with Numba, cached on disk and releasing the GIL."""
    return _compile(function, nogil=True)


def compile_inline[Function: Callable[..., object]](function: Function) -> Function:
    """Compile `function` for inner loops, where a call or reference counting would dominate.

    The function is inlined, and cannot allocate or return an array.
    """
    return _compile(function, forceinline=True, _nrt=False)


def _compile[Function: Callable[..., object]](function: Function, **options: Any) -> Function:
    options["no_cfunc_wrapper"] = True  # no kernel is passed as a function pointer
    dispatcher = numba.njit(function, error_model="numpy", **options)
    # Numba raises this if no cache directory is writable. Each process then compiles for itself.
    with suppress(RuntimeError):
        dispatcher.enable_caching()
    return cast(Function, dispatcher)
