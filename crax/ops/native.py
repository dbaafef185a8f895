"""Calls a compiled kernel on arguments that were laid out once. Numba's own call inspects each array anew."""

import ctypes
import struct
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import count, groupby
from typing import Any

import numpy as np
from llvmlite import binding as llvm
from llvmlite import ir
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

_CONTEXT, _NUMBERS = cpu_target.target_context, count()
_WORD, _FLAG = ir.IntType(64), ir.IntType(1)
_ENTRY = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)  # this kind raises the exception that a call has set


# Makes packed calls, up to one that fails or to a null.
_IN_TURN = """
define void @in_turn(ptr %first) {
start:
    br label %look
look:
    %record = phi ptr [%first, %start], [%next, %call]
    %entry = load ptr, ptr %record
    %is_last = icmp eq ptr %entry, null
    br i1 %is_last, label %end, label %call
call:
    %second = getelementptr i64, ptr %record, i64 1
    %words = getelementptr i64, ptr %record, i64 2
    %size = load i64, ptr %second
    %next = getelementptr i8, ptr %words, i64 %size
    %failed = call i1 %entry(ptr %words)
    br i1 %failed, label %end, label %look
end:
    ret void
}
"""


class NativeCall(partial[None]):
    """An entry with its words. `owners` keeps alive the memory that they point to."""

    owners: list[Any]

    @classmethod
    def of(cls, entry: int, words: bytes, owners: Sequence[Any]) -> NativeCall:
        call = cls(_ENTRY(entry), words)
        call.owners = [*owners]
        return call

    def packed(self) -> bytes:
        """The entry's address, the number of bytes in its words, and those words."""
        entry: Any = self.func
        return bytes(entry) + struct.pack("q", len(*self.args)) + self.args[0]


def native_call(compiled: Any, arguments: tuple[Any, ...]) -> NativeCall:
    """`compiled` is one of a Numba function's overloads."""
    return NativeCall.of(_entry(compiled.fndesc, compiled.library), b"".join(_words(arguments)), arguments)


def joined(calls: Sequence[Callable[[], object]]) -> Iterator[Callable[[], object]]:
    """The same work, with no return to Python between one native call and the next."""
    for kind, group in groupby(calls, type):
        run: list[Any] = [*group]
        if kind is NativeCall:
            # Side by side, so that the processor fetches each call's words ahead of time.
            words = b"".join(map(NativeCall.packed, run)) + bytes(8)
            yield NativeCall.of(_loaded(_IN_TURN, "in_turn"), words, run)
        else:
            yield from run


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
def _entry(described: Any, library: Any) -> int:
    """Compiles a function that passes on the arguments in consecutive words, and tells of a failure."""
    kind = _CONTEXT.call_conv.get_function_type(described.restype, described.argtypes)
    module = ir.Module()
    entry = ir.Function(module, ir.FunctionType(_FLAG, [_WORD.as_pointer()]), f"entry_{next(_NUMBERS)}")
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
    check = ir.FunctionType(_FLAG, [status.type, error.type.pointee])
    checker = builder.inttoptr(_WORD(_checker(check)), check.as_pointer())
    builder.ret(builder.call(checker, [status, builder.load(error)]))
    return _loaded(str(module), entry.name)


@cache
def _loaded(assembly: str, name: str) -> int:
    _engine().add_module(llvm.parse_assembly(assembly))
    _engine().finalize_object()
    return _engine().get_function_address(name)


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
    builder.ret(status.is_error)
    library.add_ir_module(module)
    return library.get_pointer_to_function(function.name)
