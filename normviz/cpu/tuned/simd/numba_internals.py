"""All that normviz takes from numba beyond `numba.extending`. A missing part fails here."""

from collections.abc import Callable
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import numba

from normviz.errors import untested_version

try:
    from numba.core import cgutils
    from numba.core.caching import FunctionCache
    from numba.core.codegen import JITCodeLibrary
    from numba.core.compiler import Compiler
    from numba.core.compiler_lock import global_compiler_lock
    from numba.core.imputils import RefType, iternext_impl
    from numba.core.registry import cpu_target
    from numba.core.serialize import dumps
    from numba.core.typing import signature
    from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_global
except ImportError as error:
    raise untested_version("numba", numba.__version__, error) from None

if numba.config.DISABLE_JIT:
    raise ImportError("NUMBA_DISABLE_JIT is set, but the tuned loops must be compiled; unset it")

__all__ = [
    "AbstractTemplate",
    "AttributeTemplate",
    "RefType",
    "cgutils",
    "cpu_target",
    "dumps",
    "global_compiler_lock",
    "infer_global",
    "iternext_impl",
    "signature",
]


class _LoopLibrary(JITCodeLibrary):
    """LLVM optimises it once. numba's own makes three passes, to prune reference counts."""

    vectorize = False  # the tuned loops name their own vectors, so LLVM need not look for any

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager(loop_vectorize=self.vectorize)
        passes.run(self._final_module, builder)


class _TextbookLibrary(_LoopLibrary):
    vectorize = True


class _HelperLibrary(_LoopLibrary):
    """It is only ever linked into a loop, so by itself it is neither optimised nor assembled."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Any:
        """numba would store the function's environment beside machine code that is not there."""
        return SimpleNamespace(set_env=lambda *_: None) if self._finalized else self._codegen


class LoopCompiler(Compiler):
    """For `njit(pipeline_class=)`: numba's usual passes, into one of the libraries above."""

    library: Any = _LoopLibrary

    def compile_extra(self, func: Any) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), func.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(func)


class TextbookCompiler(LoopCompiler):
    library = _TextbookLibrary


class HelperCompiler(LoopCompiler):
    library = _HelperLibrary


class ForgivingCache(FunctionCache):
    """A failed load is a miss, and a failed save is ignored."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(Exception):  # unpickling can raise any kind
            return super().load_overload(sig, target_context)
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


def replace_cache_files(dispatcher: Any, files_in: Callable[[str], Any]) -> None:
    """Like `cache=True`, but through the `load` and `save` of `files_in(numba's folder)`."""
    try:
        # Setting an attribute that numba no longer reads would turn the cache off unnoticed.
        _ = dispatcher._cache
        with suppress(RuntimeError):  # no folder can be written: compile in every process
            cache = ForgivingCache(dispatcher.py_func)
            _ = cache._cache_file
            cache._cache_file = files_in(cache.cache_path)
            dispatcher._cache = cache
    except AttributeError as error:
        raise untested_version("numba", numba.__version__, error) from None
