"""Controlling glibc's allocator. Its settings apply to the whole process, so only the command line may change them."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def retain_freed_memory(byte_count: int, *, max_arenas: int = 0) -> None:
    """Make glibc reuse freed blocks of up to `byte_count` bytes. Other C libraries are left alone.

    By default it returns them to the system, so that each clip and each layer of a network page-faults again.
    `max_arenas` limits the number of heaps that threads allocate from; 0 keeps the current limit.
    """
    if platform.libc_ver()[0] == "glibc":
        options = {_M_TRIM_THRESHOLD: byte_count, _M_MMAP_THRESHOLD: byte_count, _M_ARENA_MAX: max_arenas}
        for option, value in options.items():
            ctypes.CDLL(None).mallopt(option, value)


def release_freed_memory() -> None:
    """Make glibc return the free pages inside its heap to the system. This changes no setting."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
