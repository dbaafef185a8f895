"""Calls a compiled kernel on arguments that were laid out once. Numba's own call inspects each array anew."""

import ctypes
import struct
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core.compiler_lock import global_compiler_lock

_WORD = ir.IntType(64)
_ENTRY = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)  # this kind raises the exception that a call has set


def native_call(compiled: Any, arguments: tuple[Any, ...]) -> Callable[[], None]:
    """`compiled` is one of a Numba function's overloads. The result keeps the arrays alive."""
    words = b"".join(_words(arguments))
    call = partial(_entry(compiled.fndesc, compiled.library, compiled.target_context), words)
    call.arguments = arguments  # type: ignore[attr-defined]
    return call


def _words(value: Any) -> Iterator[bytes]:
    """As Numba's calling convention flattens it. An array has no owner, so no reference is counted."""
    if isinstance(value, tuple):
        for part in value:
            yield from _words(part)
    elif isinstance(value, np.ndarray):
        fields = 0, 0, value.size, value.itemsize, value.ctypes.data, *value.shape, *value.strides
        yield struct.pack(f"{len(fields)}q", *fields)
    else:
        yield np.asarray(0 if value is None else value).tobytes().ljust(8, b"\0")


@cache
@global_compiler_lock
def _entry(described: Any, library: Any, context: Any) -> Callable[[bytes], None]:
    """Compiles a function that reads the arguments from consecutive words, and passes them on."""
    convention, name = context.call_conv, f"from_words.{described.mangled_name}"
    kind = convention.get_function_type(described.restype, described.argtypes)
    own = context.codegen().create_library(name)
    module = own.create_ir_module(name)
    entry = ir.Function(module, ir.FunctionType(ir.VoidType(), [_WORD.as_pointer()]), name)
    builder = ir.IRBuilder(entry.append_basic_block())
    places = (builder.gep(entry.args[0], [_WORD(n)]) for n in range(len(kind.args)))
    flat = [
        builder.load(builder.bitcast(at, own.as_pointer()))
        for own, at in zip(kind.args[2:], places, strict=False)
    ]
    arguments = context.get_arg_packer(described.argtypes).from_arguments(builder, flat)
    kernel = builder.inttoptr(
        _WORD(library.get_pointer_to_function(described.llvm_func_name)), kind.as_pointer()
    )
    status, _ = convention.call_function(builder, kernel, described.restype, described.argtypes, arguments)
    with builder.if_then(status.is_error, likely=False):
        convention.raise_error(builder, context.get_python_api(builder), status)
    builder.ret_void()
    own.add_ir_module(module)
    return _ENTRY(own.get_pointer_to_function(name))
