"""RockSample-n-k: judge k rocks with a noisy sensor, and sample the good ones."""

import numpy as np

from crax.envs.grid import COMPASS, EAST, NORTH, SOUTH, STAY, WEST, move, square
from crax.envs.legend import Legend, Variable, place
from crax.envs.pomdp import POMDP, Ints, check_size, deterministic
from crax.errors import require

MOVES = [NORTH, SOUTH, EAST, WEST]
GO_EAST, SAMPLE, FIRST_CHECK = 2, 4, 5
HALF_EFFICIENCY_DISTANCE = 20
PUBLISHED_LAYOUTS = {
    (5, 6): [(0, 1), (1, 3), (2, 0), (2, 3), (3, 1), (4, 4)],
    (7, 8): [(2, 0), (0, 1), (3, 1), (6, 3), (2, 4), (3, 4), (5, 5), (1, 6)],
}


def rock_sample(size: int, rocks: int | list[list[int]], version: int) -> POMDP:
    """State = cell · 2^k + a bit for each good rock, the first rock in the highest bit.

    Version 0 has an exit to the east and shows nothing but the sensor. Version 1 also shows the
    agent's cell. Version 2 has no exit, and ends when the last good rock is sampled.
    """
    require(size >= 1, f"env.size must be at least 1, not {size}")
    require(version in (0, 1, 2), f"env.version must be 0, 1 or 2, not {version}")
    require(isinstance(rocks, int | list), f"env.rocks must be a count or a list of [x, y], not {rocks}")
    k, cells = rocks if isinstance(rocks, int) else len(rocks), size * size
    require(1 <= k <= cells, f"env.rocks must be from 1 to {cells} on a grid of size {size}, not {k}")
    name = f"RockSample-{size}-{k}" + ("" if version == 2 else f"-v{version}")
    check_size(name, cells * (FIRST_CHECK + k) << min(k, 64))
    places = _layout(size, rocks)

    cell, bits = np.divmod(np.arange(cells << k), 1 << k)
    rock_bit = 1 << np.arange(k)[::-1]
    bit_here = (cell[:, None] == places @ (size, 1)) @ rock_bit
    successor = (move(cell, MOVES + [STAY] * (1 + k), size) << k) + bits[:, None]
    successor[:, SAMPLE] -= bits & bit_here
    reward, terminal = np.zeros(successor.shape), np.zeros(successor.shape, bool)
    reward[:, SAMPLE] = np.where(bits & bit_here, 10, -10)
    start = cell == size // 2
    if version == 2:
        terminal[:, SAMPLE] = (bit_here > 0) & (bits & ~bit_here == 0)
        start &= bits > 0
    else:
        terminal[:, GO_EAST] = cell // size == size - 1
        reward[terminal] = 10

    offset = np.stack(np.divmod(cell, size), axis=-1)[:, None] - places
    accuracy = (1 + 2 ** (-np.linalg.norm(offset, axis=-1) / HALF_EFFICIENCY_DISTANCE)) / 2
    looks_good = np.where(bits[:, None] & rock_bit, accuracy, 1 - accuracy)
    good = cells if version else 1  # "good" and "bad" are the last two observations
    signal, likelihood = np.zeros((*successor.shape, 2), int), np.zeros((*successor.shape, 2))
    signal[:, :FIRST_CHECK, 0], likelihood[:, :FIRST_CHECK, 0] = cell[:, None] if version else 0, 1
    signal[:, FIRST_CHECK:] = good, good + 1
    likelihood[:, FIRST_CHECK:] = np.stack([looks_good, 1 - looks_good], axis=-1)

    def legend() -> Legend:
        actions = [*(COMPASS[way] for way in MOVES), "sample", *(f"check rock {n + 1}" for n in range(k))]
        seen = [f"at {where}" for where in square(size)] if version else ["nothing"]
        qualities = [
            Variable(f"Rock {n + 1}", bits // rock_bit[n] % 2, ["bad", "good"], [None, (x, y)])
            for n, (x, y) in enumerate(places.tolist())
        ]
        parts, landmarks = [place("Agent", cell, square(size)), *qualities], [("Start", (0, size // 2))]
        return Legend(actions, [*seen, "good", "bad"], variables=parts, landmarks=landmarks)

    return deterministic(
        name,
        n_observations=good + 2,
        discount=0.95,
        start=start / start.sum(),
        successor=successor,
        reward=reward,
        terminal=terminal,
        signal=signal,
        likelihood=likelihood,
        legend=legend,
    )


def _layout(size: int, rocks: int | list[list[int]]) -> Ints:
    """The rocks' (x, y): [k, 2]."""
    if isinstance(rocks, list):
        pairs = all(isinstance(p, list) and len(p) == 2 and all(c in range(size) for c in p) for p in rocks)
        require(
            pairs and len(set(map(tuple, rocks))) == len(rocks),
            f"env.rocks must list distinct [x, y] cells from 0 to {size - 1}, not {rocks}",
        )
        return np.array(rocks, dtype=int)
    if (size, rocks) in PUBLISHED_LAYOUTS:
        return np.array(PUBLISHED_LAYOUTS[size, rocks])
    # RandomState's stream is frozen, so a name means the same layout under every NumPy release.
    chosen = np.sort(np.random.RandomState([size, rocks]).permutation(size * size)[:rocks])
    return np.stack(np.divmod(chosen, size), axis=-1)
