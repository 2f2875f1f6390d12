"""Keeping glibc's heap from growing all through a class.

By default each thread gets a heap of its own, and each rerun is a thread. Large arrays end up in
those heaps too, where a few small objects that live on pin the holes that they leave.
"""

import ctypes
import platform

M_MMAP_THRESHOLD, M_ARENA_MAX = -3, -8  # from glibc's malloc.h
MAPPED_BYTES = 128 * 1024  # glibc's own first threshold, which it raises to 32 MB unless it is set


def keep_compact() -> None:
    """One heap for all threads, and each large block in pages that go back to the system."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_ARENA_MAX, 1)
        libc.mallopt(M_MMAP_THRESHOLD, MAPPED_BYTES)
