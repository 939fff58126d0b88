"""Thread pools for numerical work, and the limit on PyTorch's own threads."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch
from threadpoolctl import ThreadpoolController


def create_thread_pool() -> ThreadPoolExecutor:
    """Return as many threads as PyTorch would use, each of which runs its operations alone.

    They suit operations that are too small to be split, and flush denormal numbers to zero, which
    cannot be set for PyTorch's own threads.
    """
    return ThreadPoolExecutor(torch.get_num_threads(), "numerical", _initialise_thread)


def get_shared_thread_pool() -> ThreadPoolExecutor:
    """Return a cached result of `create_thread_pool`, for tasks that submit no further tasks."""
    return _get_thread_pool(os.getpid(), torch.get_num_threads())


@cache
def _get_thread_pool(_process_id: int, _thread_count: int) -> ThreadPoolExecutor:
    return create_thread_pool()


@cache
def _get_openmp_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


def limit_to_one_thread() -> None:
    """Like `torch.set_num_threads(1)`, but affect only the calling thread."""
    # PyTorch initialises a thread's count on first use, which would overwrite the limit.
    torch.get_num_threads()
    _get_openmp_controller().limit(limits=1)


def _initialise_thread() -> None:
    limit_to_one_thread()
    # Improbable plays produce denormal numbers, which are slow on some processors.
    torch.set_flush_denormal(True)
