"""How the tuned loops are compiled.

There is no fastmath: NaN stays NaN and every sum keeps its written order. The loops allocate
nothing and raise nothing, so they need neither reference counts nor the GIL.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import numba
from numba import types

from normviz.cpu.disk_cache import keep_on_disk
from normviz.cpu.tuned.simd.arguments import Block, Variant
from normviz.cpu.tuned.simd.numba_internals import (
    HelperCompiler,
    LoopCompiler,
    global_compiler_lock,
)

Function = TypeVar("Function", bound=Callable[..., Any])
Loop = Callable[[Any, Any, Any], None]

# From this many elements on, it pays to compile a plan's switches and small sizes into its loops.
LARGE = 2**21
LONGEST_BUILT_IN = 128  # elements in a row or a plane. Longer ones measured no faster for it
POLICY = {"error_model": "numpy", "no_cfunc_wrapper": True, "no_rewrites": True}
LOOP = POLICY | {"_nrt": False, "no_cpython_wrapper": True, "pipeline_class": LoopCompiler}
HELPER = LOOP | {"pipeline_class": HelperCompiler}
_table_loops: set[Loop] = set()
_addresses: dict[tuple[Loop, Variant], int] = {}


def helper(function: Function) -> Function:
    """A function for loops to call. It is compiled into each of them."""
    return numba.njit(forceinline=True, **HELPER)(function)  # type: ignore[no-any-return]


def outlined(function: Function) -> Function:
    """A helper that is called and not copied, where compile time matters more than speed."""
    return numba.njit(**HELPER)(function)  # type: ignore[no-any-return]


def on_tables(loop: Loop) -> Loop:
    """Marks a loop that touches no tensor, so that one build serves several storage types."""
    _table_loops.add(loop)
    return loop


def compiled(function: Callable[..., Any], signature: Any, label: str, **options: Any) -> Any:
    """Numba's result for one signature, from disk if it is there."""
    dispatcher = keep_on_disk(numba.njit(**options)(function), label)
    dispatcher.compile(signature)
    return dispatcher.overloads[signature.args]


@cache
def _loop(loop: Loop, variant: Variant) -> tuple[int, Any]:
    layouts = (loop.__annotations__[name] for name in ("t", "p", "a"))
    blocks = map(Block, layouts, variant.for_blocks())
    result = compiled(loop, types.none(*blocks), repr(variant), **LOOP)
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name), result


def address(loop: Loop, variant: Variant) -> int:
    """Where the machine code of `loop(t, p, a)` starts: a tile, the plan and the arrays."""
    if loop in _table_loops:
        variant = Variant(variant.real, variant.real)
    # A loop that is ready must not wait for the lock, which another thread holds as it compiles.
    if (loop, variant) not in _addresses:
        with global_compiler_lock:
            _addresses[loop, variant] = _loop(loop, variant)[0]
    return _addresses[loop, variant]
