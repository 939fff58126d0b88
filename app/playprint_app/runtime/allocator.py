"""Makes glibc return freed memory to the system. With another C library, this does nothing."""

import ctypes
import platform
import time
from threading import Thread

TRIM_SECONDS = 5

_libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def configure_allocator() -> None:
    """Use one heap that is trimmed, or glibc retains each request thread's large tensors."""
    if _libc:
        trim_threshold, mmap_threshold, arena_max = -1, -3, -8
        _libc.mallopt(trim_threshold, 32 * 2**20)  # lets the solver reuse freed memory
        _libc.mallopt(mmap_threshold, 4 * 2**20)
        _libc.mallopt(arena_max, 1)
    start_heap_trimming()


def start_heap_trimming() -> None:
    """Release free pages between cached tables. By itself glibc trims only the top of its heap."""

    def trim_forever() -> None:
        while _libc:
            time.sleep(TRIM_SECONDS)
            _libc.malloc_trim(0)

    Thread(target=trim_forever, name="heap-trimming", daemon=True).start()
