"""The T, O, OO and R statements. A write's time is the offset of its value in the file."""

from dataclasses import dataclass
from math import prod

import numpy as np

from crax.envs.pomdp import Floats
from crax.envs.pomdp_file.header import ITEMS, Header
from crax.envs.pomdp_file.table import ANY, Table
from crax.envs.pomdp_file.tokens import PROBABILITY, Range, Tokens

REWARD: Range = (-1e12, 1e12)  # the squares of returns must fit in float32


@dataclass(frozen=True)
class Body:
    transitions: Table  # [actions, states, next states]
    observations: Table  # [actions, states, next states, observations]
    rewards: Table  # [actions, states, next states, observations]
    resets: list[int]  # the times of the entries that `reset` wrote
    matrices: set[int]  # the offsets at which a matrix of numbers begins


def read_body(tokens: Tokens, header: Header, start: Floats) -> Body:
    axes = [header.actions, header.states, header.states, header.observations]
    shape = tuple(axis.size for axis in axes)
    name = f"{tokens.path}: the model"
    body = Body(Table(name, shape[:3]), Table(name, shape), Table(name, shape), [], set())
    statements = {
        "T": (body.transitions, 3, PROBABILITY),
        "O": (body.observations, 4, PROBABILITY),
        "OO": (body.observations, 4, PROBABILITY),
        "R": (body.rewards, 4, REWARD),
    }
    starts, states = np.flatnonzero(start), np.arange(header.states.size)

    while tokens.word:
        if tokens.word in (*ITEMS, "start") and tokens.peek() in (":", "include", "exclude"):
            raise tokens.error(f"{tokens.quoted} may be given only once, before any T, O or R statement")
        if tokens.word not in statements:
            raise tokens.unexpected("'T:', 'O:', 'OO:' or 'R:'")
        kind = tokens.take()
        table, rank, allowed = statements[kind]
        tokens.expect(":")
        place = [header.actions.reference(tokens), *([ANY] if kind == "O" else [])]
        while len(place) < rank and tokens.accept(":"):
            place.append(axes[len(place)].reference(tokens))

        time, open_axes = tokens.at, shape[len(place) : rank]
        if len(open_axes) > 2:
            raise tokens.unexpected("':' and a state")
        if not open_axes:
            table.fill(place, tokens.number(allowed), time)
            tokens.end_of_numbers(1)
        elif kind != "R" and tokens.accept("uniform"):
            table.fill(place, 1 / open_axes[-1], time)
        elif kind == "T" and len(open_axes) == 2 and tokens.accept("identity"):
            table.replace(place, states * (len(states) + 1), np.ones(len(states)), time)
        elif kind == "T" and len(open_axes) == 1 and tokens.accept("reset"):
            table.replace(place, starts, start[starts], time)
            body.resets.append(time + 1)
        else:
            table.replace(place, *tokens.numbers(prod(open_axes), allowed), time)
            if len(open_axes) == 2:
                body.matrices.add(time)
    return body
