"""Runs a simulator's loop, compiled or not, and says in one line what went wrong in it."""

import re
import traceback
from collections.abc import Callable
from functools import cached_property, partial
from operator import getitem
from pathlib import Path
from typing import Any

import numpy as np

from crax.envs.simulator.loop import Fault, OutsideRange, make_loop
from crax.envs.simulator.problem import Simulator
from crax.envs.simulator.snapshot import Snapshot
from crax.errors import CraxError
from crax.ops import checked
from crax.ops.kernel import Kernel
from crax.ops.simd import rows
from crax.system.fingerprint import digest

_HERE = Path(__file__).parent
# A snapshot does not reach the methods of `rng`, or the options that it compiles with.
_SOURCES = digest(b"".join(path.read_bytes() for path in sorted(_HERE.glob("*.py"))))
_PLACE = re.compile(r'File "(.+)", line (\d+)')

_HINT = ". To see the line, set fast_paths=false"
_RETURNS = "step must return (reward, ended), and legal True or False"


class SimulatorKernel(Kernel):
    """Its third argument is the lanes. With fast_paths=false, it runs as plain Python."""

    def __init__(self, simulator: Simulator) -> None:
        self.simulator = simulator
        try:
            super().__init__(Snapshot(make_loop(simulator, rows), compiled=True, salt=_SOURCES).function)
        except CraxError as error:
            raise CraxError(f"{simulator.name}: {error}") from None

    def bind(self, *arguments: Any) -> Callable[[], None]:
        return partial(self._explained, super().bind(*arguments), arguments[2])

    def _run(self, arrays: tuple[Any, ...]) -> None:
        self._explained(partial(super()._run if checked.ENABLED else self._interpret, arrays), arrays[2])

    def _compile(self, signature: Any) -> None:
        if signature in self.compiled.overloads:  # so the TypeError was the simulator's own
            return
        try:
            super()._compile(signature)
        except Exception as error:  # Numba lets some of Python's own through
            raise CraxError(f"{self.simulator.name}: {_why_not_compiled(error)}") from error

    def _interpret(self, arrays: tuple[Any, ...]) -> None:
        with np.errstate(over="ignore"):  # the random streams wrap round
            self._plain(*arrays[:2], _Records(arrays[2]), *arrays[3:])

    @cached_property
    def _plain(self) -> Callable[..., None]:
        return Snapshot(make_loop(self.simulator, getitem), compiled=False).function

    def _explained(self, call: Callable[[], None], lanes: np.ndarray) -> None:
        try:
            call()
        except CraxError:
            raise
        except Exception as error:
            raise CraxError(f"{self.simulator.name}: {self._cause(error, lanes)}") from error

    def _cause(self, error: Exception, lanes: np.ndarray) -> str:
        if isinstance(error, OutsideRange):
            try:
                getattr(self.simulator, str(error)).check(lanes[str(error)])
            except CraxError as found:
                return str(found)
        if isinstance(error, Fault):
            return str(error)
        frames = traceback.extract_tb(error.__traceback__)
        place = _users_place([(frame.filename, frame.lineno) for frame in reversed(frames)])
        hint = _HINT if checked.ENABLED else f". {_RETURNS}"
        return " ".join(f"{type(error).__name__}: {error}".split()) + (place or hint)


def _why_not_compiled(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"there is no field of name {error.args[0]}{_HINT}"
    text = re.sub(r"\x1b\[\d+m", "", str(error))
    if isinstance(error, AssertionError) or re.search("Cannot cast .* to nestedarray", text):
        return "a field that is an array must be assigned through an index, as in state.field[:] = values"
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    cause = next((line for line in lines if not line.startswith("Failed in ")), type(error).__name__)
    if cause.startswith("No implementation"):
        cause = "there is no " + next(line for line in lines if line.startswith(">>>")).removeprefix(">>> ")
    cause = re.sub(r"Record\(.*(True|False)\)", "fields", re.sub(r"Random\(Record.* x 1\)", "rng", cause))
    place = _users_place(_PLACE.findall(text)) or (_HINT if "NameError" in cause else f". {_RETURNS}")
    return f"Numba cannot compile it: {cause.rstrip('.:')}{place}"


def _users_place(places: list[tuple[str, Any]]) -> str:
    """The first of these files and lines that is neither in the loop nor in a library."""
    for file, line in places:
        folder = Path(file).resolve().parent
        if folder not in (_HERE, _HERE.parents[1] / "ops") and not {"numba", "numpy"} & {*folder.parts}:
            return f" ({file}, line {line})"
    return ""


class _Records:
    """An array of records as Numba has it. NumPy's own would hide fields with names like `size` or `item`."""

    def __init__(self, array: np.ndarray) -> None:
        self.array, self.shape = array, array.shape

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, index: Any) -> _Record:
        return _Record(self.array[index])


class _Record:
    def __init__(self, record: np.void) -> None:
        vars(self)["__record"] = record

    def __getattr__(self, name: str) -> Any:
        value = vars(self)["__record"][name]
        return _Record(value) if isinstance(value, np.void) else value

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self)["__record"][name] = value

    def __repr__(self) -> str:
        record = vars(self)["__record"]
        return str({name: record[name].tolist() for name in record.dtype.names})

    __getitem__, __setitem__ = __getattr__, __setattr__
