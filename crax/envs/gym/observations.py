"""Gymnasium's observations as crax sees them: a row of numbers, and perhaps a picture."""

import math
from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from gymnasium import spaces

from crax.envs.gym.actions import classes
from crax.envs.pomdp import Floats, Ints
from crax.errors import CraxError, require

MAX_NUMBERS = 4096  # in one observation, besides its picture
MAX_CLASSES = 100_000  # of all its discrete numbers together
MAX_PICTURE, MAX_CHANNELS, LEAST_SIDE = 128 * 128 * 4, 16, 16
BASE = 16  # a code is read as its digits, so a byte needs 32 classes, and not 256
MOST_CODES, TEXTS = BASE**2, BASE**3
MOST_SURPRISE = 4  # of a digit's class, in nats
MAX_RANGE = 1000  # bounds further apart are taken to say nothing of a Box's usual values
GAIN = 4  # what the bounds become before asinh; values mostly stay far inside them, and would be faint at 1

Path = tuple[int | str, ...]  # the keys that lead to a part of a nested observation


class Kind(IntEnum):
    """In the order that they have in a row."""

    CLASS, CODE, TEXT, REAL, PICTURE = range(5)


class Part(NamedTuple):
    kind: Kind
    path: Path
    space: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return () if self.kind == Kind.TEXT else self.space.shape

    @property
    def name(self) -> str:
        return "observation" + "".join(f"[{key!r}]" for key in self.path)


class Observations:
    """`example` settles whether a Box of bytes is a picture or a grid of codes, which Gymnasium does not."""

    def __init__(self, space: spaces.Space, example: Any, pictures: bool, integer_codes: bool) -> None:
        found = [
            Part(_kind(own, part_of(example, path), pictures, integer_codes), path, own)
            for path, own in _leaves(space, ())
        ]
        self.parts = sorted((part for part in found if part.kind != Kind.PICTURE), key=lambda part: part.kind)
        self.pictures = [part for part in found if part.kind == Kind.PICTURE]
        self.picture = _picture_shape(self.pictures)
        self.size = sum(math.prod(part.shape) for part in self.parts)
        require(
            (self.picture or self.size >= 1) and self.size <= MAX_NUMBERS,  # type: ignore[arg-type]
            f"an observation has {self.size:,} numbers, and must have from 1 to {MAX_NUMBERS:,}",
        )
        whole = [
            (part.kind, *own)
            for part in self.parts
            if part.kind < Kind.REAL
            for own in zip(*_range(part), strict=True)
        ]
        self.least = np.array([start for _, _, start in whole], dtype=np.int64)
        self.most = self.least + np.array([size - 1 for _, size, _ in whole], dtype=np.int64)
        digits = [(n, *digit) for n, (kind, size, _) in enumerate(whole) for digit in _digits(kind, size)]
        self.categories: list[int] = [size for _, _, size in digits]
        require(sum(self.categories) <= MAX_CLASSES, f"its observations have over {MAX_CLASSES:,} classes")
        self.digits = np.array(digits, dtype=np.int64).reshape(-1, 3).T  # the number, divisor and classes
        self.n_classes = sum(kind == Kind.CLASS for kind, _, _ in whole)  # the other categories are digits
        reals = [part.space for part in self.parts if part.kind == Kind.REAL]
        bounds = [
            pair
            for box in reals
            for pair in zip(box.low.ravel().tolist(), box.high.ravel().tolist(), strict=True)
        ]
        self.by_bounds: Floats = np.reshape([_centre_and_scale(*pair) for pair in bounds], (-1, 2)).T
        self.digit_sizes = self.categories[self.n_classes :]

    def writer(self, row: Floats, picture: np.ndarray) -> Callable[[Any], None]:
        """What copies an observation into a row [size], and a picture's bytes."""
        views = np.split(row, np.cumsum([math.prod(part.shape) for part in self.parts])[:-1])
        slots = [(part, view.reshape(part.shape)) for part, view in zip(self.parts, views, strict=False)]
        plain = [(part.path, slot) for part, slot in slots if part.kind != Kind.TEXT]
        texts = [(part.path, slot) for part, slot in slots if part.kind == Kind.TEXT]

        edges = np.cumsum([_channels_last(part.space.low).shape[2] for part in self.pictures], dtype=int)
        layers = [*map(_picture_writer, self.pictures, np.split(picture, edges[:-1], axis=-1), strict=False)]

        def write(observation: Any) -> None:
            for path, slot in plain:
                slot[...] = part_of(observation, path) if path else observation
            for path, slot in texts:
                slot[...] = crc32(part_of(observation, path).encode()) % TEXTS
            for write_layer in layers:
                write_layer(observation)

        def write_whole(observation: Any) -> None:
            slots[0][1][...] = observation

        is_one_array = len(self.parts) == 1 and not (layers or texts or plain[0][0])
        return write_whole if is_one_array else write

    def check_shapes(self, observation: Any) -> None:
        for part in (*self.parts, *self.pictures):
            shape = np.shape(part_of(observation, part.path))
            fits = shape == part.shape or math.prod(shape) == math.prod(part.shape) == 1
            require(fits, f"its {part.name} has the shape {shape}, where its space says {part.shape}")

    def classes(self, whole: Floats) -> Ints:
        """From the whole numbers that begin each row: [n, numbers] → [n, categories]."""
        above = (whole - self.least).astype(np.int64)
        number, divisor, size = self.digits
        return above[:, number] // divisor % size


def calibrate(reals: Floats, by_bounds: Floats) -> Floats:
    """A centre and a scale for each column of [n, reals], which a few outliers do not move: [2, reals]."""
    centre = np.median(reals, axis=0)
    distance = np.abs(reals - centre)
    spread = np.where((usual := np.median(distance, axis=0)) > 0, 1.5 * usual, distance.mean(axis=0))
    return np.array([centre, np.divide(1, spread, out=by_bounds[1].copy(), where=spread > 0)])


def rarities(classes: Ints, sizes: Sequence[int]) -> Floats:
    """A weight for each class of the digits [n, len(sizes)], side by side: its surprise among those n.

    Most of a grid of codes never changes, and would drown the rest. The weights' mean square is at most 1.
    """
    places = classes + offsets(sizes)
    counts = np.bincount(places.ravel(), minlength=sum(sizes))
    surprise = np.log((len(classes) + 1) / (counts + 1)).clip(max=MOST_SURPRISE)
    return surprise / max(1, np.linalg.norm(surprise[places]) / max(1, places.size) ** 0.5)


def offsets(sizes: Sequence[int]) -> Ints:
    """Where each begins, if they lie side by side."""
    return np.cumsum([0, *sizes])[:-1]


def part_of(observation: Any, path: Path) -> Any:
    for key in path:
        observation = observation[key]
    return observation


def _leaves(space: spaces.Space, path: Path) -> Iterator[tuple[Path, Any]]:
    if isinstance(space, spaces.Tuple | spaces.Dict):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _leaves(part, (*path, key))
    else:
        yield path, space


def _kind(space: Any, example: Any, pictures: bool, integer_codes: bool) -> Kind:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        return Kind.CLASS
    if isinstance(example, str):
        return Kind.TEXT
    if not isinstance(space, spaces.Box):
        raise CraxError(
            f"its observations hold a {type(space).__name__}; "
            "crax takes Discrete, MultiDiscrete, MultiBinary, Box and text, in any Tuple or Dict"
        )
    span = float(space.high.max(initial=0)) - float(space.low.min(initial=0))
    is_whole = (
        not np.issubdtype(space.dtype, np.floating) and (space.high - 1.0 * space.low < MOST_CODES).all()
    )
    if pictures and len(space.shape) >= 2 and space.is_bounded():
        is_large = sorted(space.shape)[-2] >= LEAST_SIDE
        has_shades = is_whole and span == 255 and np.max(example) >= BASE
        if is_large and (has_shades or math.prod(space.shape) > MAX_NUMBERS):
            return Kind.PICTURE
    return Kind.CODE if is_whole and integer_codes else Kind.REAL


def _range(part: Part) -> tuple[list[int], list[int]]:
    """How many values each of its numbers has, and the least of them."""
    if part.kind == Kind.CODE:
        low, high = (np.ravel(bound).astype(np.int64) for bound in (part.space.low, part.space.high))
        return (high - low + 1).tolist(), low.tolist()
    return ([TEXTS], [0]) if part.kind == Kind.TEXT else classes(part.space)


def _digits(kind: Kind, size: int) -> list[tuple[int, int]]:
    """For each category that a number is read as: what to divide it by, and how many classes it has."""
    if kind == Kind.CLASS or size <= BASE:
        return [(1, size)]
    return [(1, BASE), *((BASE * divisor, own) for divisor, own in _digits(kind, -(-size // BASE)))]


def _axes(shape: tuple[int, ...]) -> list[int]:
    """Its sides are the two largest neighbouring axes. The others, such as stacked frames, are channels."""
    first = int(np.argmax(np.minimum(shape[:-1], shape[1:])))
    return [first, first + 1, *range(first), *range(first + 2, len(shape))]


def _channels_last(picture: np.ndarray) -> np.ndarray:
    moved = picture.transpose(_axes(picture.shape))
    return moved.reshape(*moved.shape[:2], -1)


def _picture_writer(part: Part, layers: np.ndarray) -> Callable[[Any], None]:
    """What copies this part of an observation into its channels [height, width, n], as bytes."""
    space, axes = part.space, _axes(part.shape)
    slot = layers.reshape([part.shape[axis] for axis in axes], copy=False).transpose(np.argsort(axes))
    is_bytes = space.dtype == np.uint8 and space.high.flat[0] == 255
    scale = None if is_bytes else 255 / (space.high - 1.0 * space.low)

    def write(observation: Any) -> None:
        picture = part_of(observation, part.path)
        slot[...] = picture if is_bytes else ((picture - 1.0 * space.low) * scale).clip(0, 255).round()

    return write


def _picture_shape(parts: Sequence[Part]) -> tuple[int, int, int] | None:
    """Several pictures of one size are its channels."""
    shapes = [_channels_last(part.space.low).shape for part in parts]
    if not shapes:
        return None
    require(
        len({shape[:2] for shape in shapes}) == 1, "its pictures differ in size. Resize them in env.wrappers"
    )
    shape = shapes[0][0], shapes[0][1], sum(shape[2] for shape in shapes)
    require(
        math.prod(shape) <= MAX_PICTURE and shape[2] <= MAX_CHANNELS,
        f"its picture is {' × '.join(map(str, shape))}, and may have {MAX_PICTURE:,} numbers in "
        f"{MAX_CHANNELS} channels. Shrink it in env.wrappers, as gymnasium.wrappers.ResizeObservation does",
    )
    return shape


def _centre_and_scale(low: float, high: float) -> tuple[float, float]:
    return ((low + high) / 2, 2 * GAIN / (high - low)) if 0 < high - low <= MAX_RANGE else (0.0, 1.0)
