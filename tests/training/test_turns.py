"""Seeds that take turns in a smaller trainer end with the bits of seeds that train together."""

import numpy as np
import pytest
import torch
from helpers import METHODS, SMALL, job, trainer

from crax.execution.cohort import Cohort, _own
from crax.training import turns

SEEDS = [3, 1, 4, 15, 9, 2]
LONG = [*SMALL, "steps=1500", "env.horizon=12"]
ROCKS = ["env=rock_sample", "env.size=3", "env.rocks=2"]


def room_for(monkeypatch, seeds, batch=21):
    monkeypatch.setattr(turns, "STEP_BYTES", 10**9)
    monkeypatch.setattr(turns, "CACHE_BYTES", (seeds + 0.5) * batch * 10**9)


def finished(study, checkpoints=()):
    cohort = Cohort(study, SEEDS, "cpu", checkpoints)
    while not cohort.arrived:
        cohort.update(lambda: cohort.updates % 5)
    return cohort


@pytest.mark.parametrize(
    ("size", "overrides"),
    [
        (2, [*METHODS["GRU-CRAux"], "env.size=1"]),
        (1, ["representation=belief", *ROCKS, "measures=false"]),
        (2, ["representation=lstm", "env=shopping", "env.size=2", "measures=false"]),
    ],
)
def test_turns_change_no_bit(monkeypatch, size, overrides):
    study = job(*LONG, *overrides)
    room_for(monkeypatch, len(SEEDS))
    together = finished(study)
    room_for(monkeypatch, size)
    in_turns = finished(study)
    assert [len(own._turns.trainer.updates) for own in (together, in_turns)] == [len(SEEDS), size]
    assert in_turns.updates == together.updates == 72
    np.testing.assert_equal(*(own._state() | own._examples() for own in (in_turns, together)))


def test_seeds_that_stopped_in_turns_go_on_exactly_in_other_turns(monkeypatch):
    study = job(*LONG, *METHODS["GRU"], "env.size=1", "measures=false")
    room_for(monkeypatch, 2)
    stopped = Cohort(study, SEEDS, "cpu")
    while stopped.updates < 30:
        stopped.update(lambda: stopped.updates < 30)
    state = stopped._state()
    room_for(monkeypatch, 1)
    resumed = finished(study, [_own(state, n) for n in range(len(SEEDS))])
    room_for(monkeypatch, len(SEEDS))
    together = finished(study)
    assert [len(own._turns.trainer.updates) for own in (stopped, resumed, together)] == [2, 1, len(SEEDS)]
    np.testing.assert_equal(resumed._state(), together._state())


@pytest.mark.parametrize(
    ("seeds", "room", "size"), [(6, 2, 2), (12, 5, 4), (5, 2, 1), (13, 6, None), (4, 2, None), (1, 1, None)]
)
def test_turns_are_equal_and_fill_the_room(monkeypatch, seeds, room, size):
    room_for(monkeypatch, room)

    def build(n):
        return trainer(*LONG, "representation=reactive", seeds=range(n))

    smaller = turns.smaller_trainer(build(seeds), build)
    assert (smaller and len(smaller.updates)) == size


@pytest.mark.parametrize("change", ["rate", "constant", "array", "simulator", "python", "dropout"])
def test_seeds_stay_together_if_turns_could_lose_something(monkeypatch, change):
    room_for(monkeypatch, 1)

    def build(n):
        keys = ["env=passive_t_maze"] * (change == "simulator")
        built = trainer(*SMALL, "steps=1500", "representation=reactive", *keys, seeds=range(n))
        if change == "rate":
            built.optimizers[0].lr = torch.arange(n) / 100.0
        if change == "constant":
            built.learner.actor.register_buffer("noise", torch.rand(n, 2), persistent=False)
        if change == "array":
            built.learner.actor.offsets = np.arange(n)
        if change == "python":
            built.learner.actor.register_forward_hook(lambda *_: seen.append(1))
        if change == "dropout":
            built.learner.actor = torch.nn.Sequential(built.learner.actor, torch.nn.Dropout())
        return built

    seen = []
    assert turns.smaller_trainer(build(3), build) is None
