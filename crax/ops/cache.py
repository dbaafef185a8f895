"""Compiled kernels on disk. Losing or damaging a file only costs a compilation.

Numba's own cache overlooks edits to helpers, fails where it cannot write, and has an index that would need
a lock. Here each signature has a file, named by all that its machine code depends on.
"""

import hashlib
import pickle
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import platformdirs
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from crax.errors import CraxError
from crax.ops.source import Source
from crax.system.files import replacing
from crax.system.fingerprint import digest

# Following names does not lead into the vector type's operators, or to the options of helpers.
_SOURCES = digest(b"".join(Path(__file__).with_name(name).read_bytes() for name in ("simd.py", "kernel.py")))
_VERSIONS = sys.version, numba.__version__, llvmlite.__version__
_CHECKSUM = hashlib.sha256().digest_size


def cached(compiled: Any) -> Any:
    """Makes a function from `numba.njit` keep its machine code between processes."""
    compiled._cache = _Cache(compiled)
    return compiled


class _Cache(NullCache):
    def __init__(self, compiled: Any) -> None:
        self.function, self.options = compiled.py_func, sorted(compiled.targetoptions.items())

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        try:
            stored = self._file(signature, context.codegen()).read_bytes()
        except OSError:
            return None
        checksum, content = stored[:_CHECKSUM], stored[_CHECKSUM:]
        if checksum != hashlib.sha256(content).digest():
            return None
        return CompileResult._rebuild(context, *pickle.loads(content))

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses, which mean nothing to another process
            return
        file, content = self._file(signature, result.codegen), dumps(result._reduce())
        with suppress(OSError, CraxError):
            file.parent.mkdir(parents=True, exist_ok=True)
            with replacing(file) as draft:
                draft.write(hashlib.sha256(content).digest() + content)

    def _file(self, signature: Any, codegen: Any) -> Path:
        source, name = Source(), f"{self.function.__module__}.{self.function.__name__}"
        source.add(name, self.function)
        settings = self.options, numba.config.BOUNDSCHECK, numba.config.OPT
        key = sorted(source.lines), str(signature), codegen.magic_tuple(), settings, _VERSIONS
        folder = Path(numba.config.CACHE_DIR or platformdirs.user_cache_path("crax"))
        return folder / "kernels" / _SOURCES / f"{name}-{digest(repr(key).encode())}"
