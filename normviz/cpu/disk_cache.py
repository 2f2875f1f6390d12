"""Keeping numba's machine code on disk, in a cache that mends itself.

numba's own `cache=True` trusts its files, so a damaged one raises or crashes on every later run.
Here each file starts with a checksum. A file that fails it is compiled again and replaced, and a
file that cannot be written is done without.
"""

import hashlib
import pickle
import sys
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from normviz import checked_files
from normviz.cpu.tuned.simd.numba_internals import dumps, replace_cache_files
from normviz.paths import PACKAGE

Dispatcher = TypeVar("Dispatcher")
# Called when this thread is about to compile, so that the caller can start other work meanwhile.
on_miss: ContextVar[Callable[[], object]] = ContextVar("on_miss", default=lambda: None)


def _sources_digest() -> bytes:
    """numba watches only a function's own file, but compiles in code and layouts from all these."""
    files = [*(PACKAGE / "cpu").rglob("*.py"), *(PACKAGE / "geometry").rglob("*.py")]
    sources = b"".join(file.read_bytes() for file in sorted(files))
    return hashlib.sha256(numba.__version__.encode() + sources).digest()


SOURCES = _sources_digest()


def keep_on_disk(dispatcher: Dispatcher, label: str = "") -> Dispatcher:
    """Write `@keep_on_disk` above `@njit`, in place of `cache=True`.

    The files go where numba would put its own: beside the source or, if that is read-only, in
    the user's cache folder.

    Args:
        dispatcher: what `njit` returned, before it has compiled anything.
        label: tells apart builds of one function that differ in more than their argument types.
    """
    function = cast(Any, dispatcher).py_func
    name = f"{function.__module__}.{function.__name__}"
    replace_cache_files(dispatcher, lambda folder: FunctionFiles(Path(folder), name, label))
    return dispatcher


class FunctionFiles:
    """One function's machine code: a file for each key, so that processes share no index.

    numba's key holds the argument types, the CPU's features and a hash of the bytecode.
    """

    def __init__(self, folder: Path, name: str, label: str) -> None:
        self.folder, self.name, self.label = folder, name, label

    def _path(self, key: Any) -> Path:
        identity = repr((key, self.label, sys.version))
        return self.folder / f"{self.name}.{hashlib.sha256(identity.encode()).hexdigest()[:16]}.nbc"

    def load(self, key: Any) -> Any:
        """What was saved under `key`, or None if it is missing, damaged or from other sources."""
        payload = checked_files.read(self._path(key), SOURCES)
        if payload is None:
            on_miss.get()()
            return None
        saved_key, code = pickle.loads(payload)
        return code if saved_key == key else None

    def save(self, key: Any, code: Any) -> None:
        checked_files.write(self._path(key), dumps((key, code)), SOURCES)
