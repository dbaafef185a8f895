"""The loop that takes every lane through a simulator's functions, and checks all that they give.

It is written once, and runs compiled or as plain Python. A sparse vector is a pair of arrays
[seeds, lanes, entries] here, and (s, i) is a seed and a lane.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from crax.envs.simulator.fields import Fields
from crax.envs.simulator.problem import Simulator
from crax.envs.simulator.random import Random
from crax.ops.kernel import inline

# What a call does. With STEP and RESET, it resets the episodes that end. TELL writes the hidden states.
SETUP, STEP, RESET, TELL = 1, 2, 4, 8
STATE = 2  # the word of a lane at which its state begins


class Fault(Exception):
    """The simulator broke what it declared."""


class OutsideRange(Fault):
    """Its argument says whose number: "state" or "observation"."""


def lane_type(simulator: Simulator) -> np.dtype:
    """All of a lane, as a record. `words` and `reals` are the whole of it again, number by number."""
    parts = np.dtype(
        [
            ("stream", int, 1),
            ("age", int),
            ("state", simulator.state.dtype),
            ("observation", simulator.observation.dtype),
            ("action", simulator.action.dtype["action"]),
        ]
    )
    size = parts.itemsize // 8
    return np.dtype({**parts.fields, "words": ((int, size), 0), "reals": ((float, size), 0)})  # type: ignore


def make_loop(simulator: Simulator, rows: Callable[[Any, int], Any]) -> Any:
    """`rows(array, s)` is `array[s]`."""
    functions: dict[str, Any] = {"setup": _nothing, "legal": _any_action} | simulator.functions
    setup, reset, step, legal = (functions[role] for role in ("setup", "reset", "step", "legal"))
    rewards = np.array(simulator.rewards or (), np.float32)
    seen = STATE + simulator.state.size
    end = seen + simulator.observation.size
    n_actions, parts = simulator.action.width, simulator.action.size
    n_masks, first_mask = n_actions * ("legal" in simulator.functions), parts + simulator.observation.size
    mask_index = n_actions + 1 + simulator.observation.width
    take_action = _action_taker(simulator, end)
    write_state = _writer(simulator.state, STATE, 0, 0)
    write_observation = _writer(simulator.observation, seen, parts, n_actions + 1)

    def write_mask(lane: Any, index: Any, value: Any, i: int, ended: bool) -> None:
        choices = 0
        for a in range(n_masks):  # two loops, so that each is vectorised
            index[i, first_mask + a] = mask_index + a
        for a in range(n_masks):
            value[i, first_mask + a] = allowed = bool(legal(lane.state, a))
            choices += allowed
        if n_masks and not (choices or ended):
            raise Fault("no action is legal, though the episode has not ended")

    def loop(phases: int, max_steps: int, lanes: Any, starts: Any, actions: Any, out: Any) -> None:
        paid, terminals, dones, outcome, token, state, next_state = out
        for s in range(len(lanes)):
            if phases == SETUP:
                setup(lanes[s, 0].state, Random(lanes[s, 0]))
                continue
            index, value = rows(outcome[0], s), rows(outcome[1], s)
            next_index, next_value = rows(token[0], s), rows(token[1], s)
            for i in range(lanes.shape[1]):
                lane, done = lanes[s, i], True
                if phases & STEP:
                    take_action(lane, rows(actions, s), index, value, i)
                    for a in range(n_masks):  # only a seed that has diverged chooses an illegal one
                        if legal(lane.state, lane.words[end]):
                            break
                        lane.words[end] = index[i, 0] = a
                    if phases & TELL:
                        write_state(lane, rows(state[0], s), rows(state[1], s), i)
                    _clear(lane, seen, end)
                    reward, terminal = step(lane.state, lane.action, lane.observation, Random(lane))
                    lane.age += 1
                    paid[s, 0, i], terminals[s, 0, i] = _checked(reward, terminal, rewards), terminal
                    dones[s, 0, i] = done = bool(terminal) or lane.age >= max_steps
                    write_observation(lane, index, value, i)
                    write_mask(lane, index, value, i, done)
                    if phases & TELL or done:  # which also checks it
                        write_state(lane, rows(next_state[0], s), rows(next_state[1], s), i)
                if done and phases & RESET:
                    for k in range(seen - STATE):
                        lane.words[STATE + k] = starts[s, k]
                    _clear(lane, seen, end)
                    lane.age = 0
                    reset(lane.state, lane.observation, Random(lane))
                    for k in range(parts):
                        next_index[i, k], next_value[i, k] = n_actions, k == 0
                    write_observation(lane, next_index, next_value, i)
                    write_mask(lane, next_index, next_value, i, False)
                else:
                    for k in range(first_mask + n_masks):
                        next_index[i, k] = index[i, k]
                    for k in range(first_mask + n_masks):
                        next_value[i, k] = value[i, k]

    write_mask = inline(write_mask)
    return loop


def _action_taker(simulator: Simulator, word: int) -> Callable[..., None]:
    """Puts a lane's action at that `word` of it, as the simulator takes it, and at the start of a token."""
    (field,), places, parts = (
        simulator.action.declared.values(),
        simulator.action.places(),
        simulator.action.size,
    )
    is_one_choice, continuous = simulator.is_one_choice, bool(simulator.action.reals)
    low, high = map(float, field[:2]) if continuous else (0, int(field.n))

    @inline
    def take(lane: Any, actions: Any, index: Any, value: Any, i: int) -> None:
        for k in range(parts):
            action = actions[0, i] if is_one_choice else actions[i, k]
            if continuous:
                action = action if math.isfinite(action) else 0  # a seed that diverges must stop no other
                lane.reals[word + k] = min(low + (np.float64(action) + 1) / 2 * (high - low), high)
                index[i, k], value[i, k] = places[k], action
            elif 0 <= action < high:
                lane.words[word + k] = action
                index[i, k], value[i, k] = places[k] + action, 1
            else:
                raise Fault("it was given an action that does not exist")

    return take


def _writer(fields: Fields, word: int, entry: int, place: int) -> Callable[..., None]:
    """For the numbers from that `word` of a lane, to a sparse vector from that `entry` and `place`."""
    classes, scaling, what = np.array(fields.categories, int), fields.scaling(), fields.what
    places, split, size = place + fields.places(), len(classes), fields.size

    @inline
    def write(lane: Any, index: Any, value: Any, i: int) -> None:
        for k in range(split):
            number = lane.words[word + k]
            if not 0 <= number < classes[k]:
                raise OutsideRange(what)
            index[i, entry + k], value[i, entry + k] = places[k] + number, 1
        for k in range(split, size):
            real, n = lane.reals[word + k], k - split
            if not (math.isfinite(real) and scaling[n, 0] <= real <= scaling[n, 1]):
                raise OutsideRange(what)
            index[i, entry + k] = places[k]
            value[i, entry + k] = math.asinh((real - scaling[n, 2]) * scaling[n, 3])

    return write


@inline
def _checked(reward: float, terminal: bool, rewards: Any) -> Any:
    rounded, known = np.float32(reward), len(rewards) == 0
    if not math.isfinite(rounded):
        raise Fault("step returned a reward that is NaN or too large")
    if terminal != 0 and terminal != 1:
        raise Fault("step must return the reward first, and then True or False")
    for k in range(len(rewards)):
        known |= rewards[k] == rounded
    if not known:
        raise Fault("step returned a reward that is not among its `rewards`")
    return rounded


@inline
def _clear(lane: Any, first: int, end: int) -> None:
    for k in range(first, end):
        lane.words[k] = 0


def _nothing(state: Any, rng: Random) -> None:
    pass


def _any_action(state: Any, action: int) -> bool:
    return True
