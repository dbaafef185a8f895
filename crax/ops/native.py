"""Calls a compiled kernel on arguments that were laid out once. Numba's own call inspects each array anew."""

import ctypes
import struct
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import count
from typing import Any

import numpy as np
from llvmlite import binding as llvm
from llvmlite import ir
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

_CONTEXT, _NUMBERS = cpu_target.target_context, count()
_WORD = ir.IntType(64)
_ENTRY = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)  # this kind raises the exception that a call has set


def native_call(compiled: Any, arguments: tuple[Any, ...]) -> Callable[[], None]:
    """`compiled` is one of a Numba function's overloads. The result keeps the arrays alive."""
    call = partial(_entry(compiled.fndesc, compiled.library), b"".join(_words(arguments)))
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
def _entry(described: Any, library: Any) -> Callable[[bytes], None]:
    """Compiles a function that reads the arguments from consecutive words, and passes them on."""
    kind = _CONTEXT.call_conv.get_function_type(described.restype, described.argtypes)
    module = ir.Module()
    entry = ir.Function(
        module, ir.FunctionType(ir.VoidType(), [_WORD.as_pointer()]), f"entry_{next(_NUMBERS)}"
    )
    builder = ir.IRBuilder(entry.append_basic_block())
    result, error = (builder.alloca(pointer.pointee) for pointer in kind.args[:2])
    flat = [
        builder.load(builder.bitcast(builder.gep(entry.args[0], [_WORD(n)]), own.as_pointer()))
        for n, own in enumerate(kind.args[2:])
    ]
    kernel = builder.inttoptr(
        _WORD(library.get_pointer_to_function(described.llvm_func_name)), kind.as_pointer()
    )
    status = builder.call(kernel, [result, error, *flat])
    check = ir.FunctionType(ir.VoidType(), [status.type, error.type.pointee])
    builder.call(builder.inttoptr(_WORD(_checker(check)), check.as_pointer()), [status, builder.load(error)])
    builder.ret_void()
    _engine().add_module(llvm.parse_assembly(str(module)))
    _engine().finalize_object()
    return _ENTRY(_engine().get_function_address(entry.name))


@cache
def _engine() -> Any:
    """Numba's would take ten times as long, to optimise code that only passes numbers on."""
    machine = llvm.Target.from_default_triple().create_target_machine(opt=0, jit=True)
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)


@cache
@global_compiler_lock
def _checker(kind: ir.FunctionType) -> int:
    """The address of a function that sets Python's exception, if a kernel's status tells of one."""
    library = _CONTEXT.codegen().create_library("check")
    module = library.create_ir_module("check")
    function = ir.Function(module, kind, "crax_check_status")
    builder = ir.IRBuilder(function.append_basic_block())
    status = _CONTEXT.call_conv._get_return_status(builder, *function.args)
    with builder.if_then(status.is_error, likely=False):
        _CONTEXT.call_conv.raise_error(builder, _CONTEXT.get_python_api(builder), status)
    builder.ret_void()
    library.add_ir_module(module)
    return library.get_pointer_to_function(function.name)
