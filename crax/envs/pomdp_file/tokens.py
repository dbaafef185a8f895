"""The words and numbers of a file, and errors that point at them."""

import re
from array import array
from pathlib import Path

import numpy as np

from crax.envs.pomdp import MAX_OUTCOMES, Floats, Ints
from crax.errors import CraxError, require

MAX_BYTES = 256_000_000

TOKEN = re.compile(r"\s*([:*]|[^\s:*]*)")
NAME = re.compile(r"[^\W\d_][\w-]*")
INTEGER = re.compile(r"[0-9]+")
NUMBER = re.compile(r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?")
RUN_OF_NUMBERS = re.compile(rf"(?:{NUMBER.pattern}(?:\s+|\Z)){{1,4096}}")

Range = tuple[float, float]
PROBABILITY: Range = (0, 1)


class Tokens:
    """A cursor. `word` is the next token, empty at the end of the file, and `at` is its offset."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._text = re.sub("#.*", "", _read(path))
        self._seek(0)

    def take(self) -> str:
        word = self.word
        self._seek(self.at + len(word))
        return word

    def accept(self, word: str) -> bool:
        if self.word != word:
            return False
        self.take()
        return True

    def expect(self, word: str) -> None:
        if not self.accept(word):
            raise self.unexpected(repr(word))

    def peek(self) -> str:
        """The token after `word`."""
        return self._token(self.at + len(self.word))[1]

    def after(self, at: int, count: int) -> int:
        """The offset of the token `count` places after the one at `at`."""
        for _ in range(count):
            at = self._token(self._token(at).end()).start(1)
        return at

    def integer(self) -> int:
        """The value of `word`, which is all digits. It saturates, as int() refuses a long string."""
        return int(min(float(self.word), 1e18))

    def number(self, allowed: Range) -> float:
        if not NUMBER.fullmatch(self.word):
            raise self.unexpected("a number")
        if not allowed[0] <= float(self.word) <= allowed[1]:
            raise self.error(f"{self.quoted} is out of range: it must be from {allowed[0]} to {allowed[1]}")
        return float(self.take())

    def numbers(self, count: int, allowed: Range) -> tuple[Ints, Floats]:
        """Reads exactly `count` numbers. Returns the places and the values of those that are not 0."""
        places, values, found = array("q"), array("d"), 0
        while found < count:
            match = RUN_OF_NUMBERS.match(self._text, self.at)
            if match is None:
                if found and (not self.word or NAME.fullmatch(self.word)):
                    raise self.error(f"too few numbers: expected {count}, found {found} before {self.quoted}")
                raise self.unexpected("a number")
            run = np.array(match[0].split(), dtype=np.float64)
            if found + len(run) > count or run.min() < allowed[0] or run.max() > allowed[1]:
                for _ in range(count - found):  # walk to the fault, to name its line
                    self.number(allowed)
                break
            nonzero = np.flatnonzero(run)
            places.frombytes((found + nonzero).tobytes())
            values.frombytes(run[nonzero].tobytes())
            if len(places) > MAX_OUTCOMES:
                raise self.error(f"the matrix is too large: over {MAX_OUTCOMES:,} entries")
            found += len(run)
            self._seek(match.end())
        self.end_of_numbers(count)
        return np.frombuffer(places, np.int64), np.frombuffer(values)

    def end_of_numbers(self, count: int) -> None:
        if NUMBER.fullmatch(self.word):
            raise self.error(f"too many numbers: expected {count}, then found {self.quoted}")

    @property
    def quoted(self) -> str:
        """`word`, as an error shows it."""
        return repr(self.word[:60]) if self.word else "the end of the file"

    def where(self, at: int | None = None) -> str:
        """The file and the line of an offset, by default of `word`."""
        end = self.at if at is None else at
        line = self._text.count("\n", 0, min(end, len(self._text.rstrip()))) + 1
        return f"{self.path}, line {line}"

    def error(self, cause: str, at: int | None = None) -> CraxError:
        return CraxError(f"{self.where(at)}: {cause}")

    def unexpected(self, wanted: str) -> CraxError:
        return self.error(f"expected {wanted}, found {self.quoted}")

    def _token(self, offset: int) -> re.Match[str]:
        match = TOKEN.match(self._text, offset)
        assert match is not None  # TOKEN matches the empty string
        return match

    def _seek(self, offset: int) -> None:
        match = self._token(offset)
        self.word, self.at = match[1], match.start(1)


def _read(path: str) -> str:
    try:
        file = Path(path).expanduser()
        require(file.is_file(), f"{path}: there is no such file")
        require(file.stat().st_size <= MAX_BYTES, f"{path} is too large: over {MAX_BYTES:,} bytes")
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise CraxError(f"{path}, line {line}: this is not UTF-8 text; save the file as UTF-8") from None
    except (OSError, RuntimeError) as error:  # RuntimeError: ~nobody has no home
        raise CraxError(f"{path}: cannot be read: {error}") from None
