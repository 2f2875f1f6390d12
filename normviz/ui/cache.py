"""One cache for all visitors, keyed by value and bounded in bytes.

A key holds a digest of every array, so nobody can reach a result without having its input.
"""

import hashlib
import sys
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np
from plotly.graph_objects import Figure

BUDGET = 384 * 2**20
P = ParamSpec("P")
T = TypeVar("T")

_lock = threading.Lock()
_entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
_held = 0


def cached(function: Callable[P, T]) -> Callable[P, T]:
    """Arguments may be arrays, dicts, lists or anything hashable. Never change a result."""

    @wraps(function)
    def lookup(*args: P.args, **kwargs: P.kwargs) -> T:
        key = function, _key(args), _key(kwargs)
        return remembered(key, lambda: function(*args, **kwargs))

    return lookup


def remembered(key: Hashable, make: Callable[[], T]) -> T:
    with _lock:
        if key in _entries:
            _entries.move_to_end(key)
            return _entries[key][0]  # type: ignore[no-any-return]
    result = make()
    _keep(key, result)
    return result


def held() -> int:
    """Bytes in the cache now."""
    return _held


def _keep(key: Hashable, result: Any) -> None:
    global _held
    size = 1024 + _weigh(result, set())
    with _lock:
        if key in _entries or size > BUDGET:
            return
        _entries[key] = result, size
        _held += size
        while _held > BUDGET:
            _held -= _entries.popitem(last=False)[1][1]


def _key(value: Any) -> tuple[Any, ...]:
    if isinstance(value, np.ndarray):
        cells = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
        return value.shape, value.strides, value.dtype, hashlib.sha256(cells.data).digest()
    if isinstance(value, Mapping):
        return dict, *((name, _key(item)) for name, item in value.items())
    if isinstance(value, list | tuple):
        return type(value), *map(_key, value)
    return type(value), value  # 1, 1.0 and True are equal, but print differently


def _weigh(value: Any, seen: set[int]) -> int:
    if id(value) in seen:
        return 0
    seen.add(id(value))
    if isinstance(value, np.ndarray):
        return 128 + max(value.nbytes, getattr(value.base, "nbytes", 0))
    if isinstance(value, Figure):
        return 30_000 + _weigh(value._data, seen)
    parts: Any = getattr(value, "__dict__", {}).values()
    if isinstance(value, dict | list | tuple):
        parts = value.values() if isinstance(value, dict) else value
    return sys.getsizeof(value) + sum(_weigh(part, seen) for part in parts)
