"""Compiled kernels on disk. Losing or damaging a file only costs a compilation.

Numba's own cache overlooks edits to helpers, fails where it cannot write, and has an index that would need
a lock. Here each signature has a file, named by all that its machine code depends on.
"""

import pickle
import sys
from pathlib import Path
from typing import Any

import llvmlite
import numba
import platformdirs
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from crax.ops.source import Source
from crax.system.cache import keep, recall
from crax.system.fingerprint import digest

# Following names does not lead into the vector type's operators, or to the options of helpers.
_SOURCES = digest(b"".join(Path(__file__).with_name(name).read_bytes() for name in ("simd.py", "kernel.py")))
_VERSIONS = sys.version, numba.__version__, llvmlite.__version__


def cached(compiled: Any) -> Any:
    """Makes a function from `numba.njit` keep its machine code between processes."""
    compiled._cache = _Cache(compiled)
    return compiled


class _Cache(NullCache):
    def __init__(self, compiled: Any) -> None:
        self.function, self.options = compiled.py_func, sorted(compiled.targetoptions.items())

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        content = recall(self._file(signature, context.codegen()))
        return CompileResult._rebuild(context, *pickle.loads(content)) if content else None

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:  # addresses, which mean nothing to another process
            keep(self._file(signature, result.codegen), dumps(result._reduce()))

    def _file(self, signature: Any, codegen: Any) -> Path:
        source, name = Source(), f"{self.function.__module__}.{self.function.__name__}"
        source.add(name, self.function)
        settings = self.options, numba.config.BOUNDSCHECK, numba.config.OPT
        key = sorted(source.lines), str(signature), codegen.magic_tuple(), settings, _VERSIONS
        folder = Path(numba.config.CACHE_DIR or platformdirs.user_cache_path("crax"))
        return folder / "kernels" / _SOURCES / f"{name}-{digest(repr(key).encode())}"
