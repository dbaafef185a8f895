"""The five header items and the start statement."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from crax.envs.pomdp import Floats, check_size
from crax.envs.pomdp_file.table import ANY
from crax.envs.pomdp_file.tokens import INTEGER, NAME, NUMBER, PROBABILITY, Tokens
from crax.errors import CraxError

MAX_COUNT = 1_000_000  # with MAX_ROWS, this keeps a cell's flat index within int64

ITEMS = ("discount", "values", "states", "actions", "observations")
TABLES = ("T", "O", "OO", "R")
RESERVED = {*ITEMS, *TABLES, "start", "include", "exclude", "uniform", "identity", "reset", "reward", "cost"}
SIGNS = {"reward": 1, "rewards": 1, "cost": -1, "costs": -1}


@dataclass(frozen=True)
class Axis:
    """The states, the actions or the observations."""

    noun: str
    size: int
    index: dict[str, int] = field(default_factory=dict)

    def reference(self, tokens: Tokens) -> int:
        """Reads a name, an index or `*`."""
        word = tokens.word
        if word in self.index:
            found = self.index[word]
        elif word == "*":
            found = ANY
        elif INTEGER.fullmatch(word):
            found = tokens.integer()
            if found >= self.size:
                raise tokens.error(
                    f"{self.noun} {tokens.quoted} is out of range: the last is {self.size - 1}"
                )
        elif NAME.fullmatch(word) and word not in RESERVED:
            raise tokens.error(f"unknown {self.noun} {tokens.quoted}")
        else:
            raise tokens.unexpected(f"the {self.noun}'s name, its index or '*'")
        tokens.take()
        return found

    def label(self, index: int) -> str:
        return list(self.index)[index] if self.index else str(index)


@dataclass(frozen=True)
class Header:
    discount: float
    values: int  # the sign of a reward
    states: Axis
    actions: Axis
    observations: Axis


def read_header(tokens: Tokens) -> Header:
    items: dict[str, Any] = {}
    while tokens.word in ITEMS:
        if tokens.word in items:
            raise tokens.error(f"'{tokens.word}:' is given twice")
        at, item = tokens.at, tokens.take()
        tokens.expect(":")
        if item == "discount":
            items[item] = tokens.number(PROBABILITY)
        elif item == "values":
            if tokens.word not in SIGNS:
                raise tokens.unexpected("'reward' or 'cost'")
            items[item] = SIGNS[tokens.take()]
        else:
            items[item] = _read_axis(tokens, item.removesuffix("s"))
            if "states" in items and "actions" in items:
                check_size(f"{tokens.where(at)}: the model", items["states"].size * items["actions"].size)
    missing = ", ".join(f"'{item}:'" for item in ITEMS if item not in items)
    if missing and tokens.word not in ("", "start", *TABLES):
        raise tokens.unexpected(f"a header item ({missing})")
    if missing:
        raise CraxError(f"{tokens.path}: the header is missing {missing}")
    return Header(**items)


def read_start(tokens: Tokens, states: Axis) -> Floats:
    """The start probabilities as written, which may not sum to 1: [states]."""
    uniform = np.full(states.size, 1 / states.size)
    at = tokens.at
    if not tokens.accept("start"):
        return uniform
    mode = tokens.take() if tokens.word in ("include", "exclude") else None
    tokens.expect(":")
    if mode is None and tokens.accept("uniform"):
        return uniform

    start = np.zeros(states.size)
    lone_index = INTEGER.fullmatch(tokens.word) and not NUMBER.fullmatch(tokens.peek())
    if mode is None and NUMBER.fullmatch(tokens.word) and not lone_index:
        places, values = tokens.numbers(states.size, PROBABILITY)
        start[places] = values
        return start

    listed = {states.reference(tokens)}
    while tokens.word and tokens.word not in RESERVED:
        listed.add(states.reference(tokens))
    start[slice(None) if ANY in listed else list(listed)] = 1
    if mode == "exclude":
        start = 1 - start
    if not start.any():
        raise tokens.error("the start excludes every state", at)
    return start / start.sum()


def _read_axis(tokens: Tokens, noun: str) -> Axis:
    too_large = f"the model is too large: over {MAX_COUNT:,} {noun}s"
    if INTEGER.fullmatch(tokens.word):
        size = tokens.integer()
        if not 1 <= size <= MAX_COUNT:
            raise tokens.error(too_large if size else f"0 is out of range: there must be at least one {noun}")
        tokens.take()
        return Axis(noun, size)

    index: dict[str, int] = {}
    while NAME.fullmatch(tokens.word) and not _opens_statement(tokens):
        if tokens.word in RESERVED:
            raise tokens.error(f"{tokens.quoted} is a reserved word, so no {noun} can have that name")
        if tokens.word in index:
            raise tokens.error(f"duplicate {noun} name {tokens.quoted}")
        if len(index) == MAX_COUNT:
            raise tokens.error(too_large)
        index[tokens.take()] = len(index)
    if not index:
        raise tokens.unexpected(f"a count or a list of {noun} names")
    return Axis(noun, len(index), index)


def _opens_statement(tokens: Tokens) -> bool:
    following = tokens.peek()
    return following == ":" or (tokens.word == "start" and following in ("include", "exclude"))
