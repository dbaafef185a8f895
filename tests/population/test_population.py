"""Seeds that train together stay independent, and every way to compute gives the same training."""

import gc
import sys
import tracemalloc
from copy import deepcopy

import pytest
import torch
from helpers import METHODS, REPLAY, SMALL, trainer

ROCKS = ["env=rock_sample", "env.size=3", "env.rocks=2", "env.horizon=10"]


def train(built, updates):
    logs = [deepcopy(built.update()[1]) for _ in range(updates)]
    return built.state_dict() | {name: torch.stack([log[name] for log in logs], dim=1) for name in logs[0]}


def assert_same_bits(state, n, other, m):
    assert state.keys() == other.keys()
    assert [key for key in state if not torch.equal(state[key][n], other[key][m])] == []


@pytest.mark.parametrize("sizes", [SMALL + REPLAY, []], ids=["odd", "default"])
@pytest.mark.parametrize("method", METHODS)
def test_seed_7_has_the_same_bits_alone_and_among_others(method, sizes):
    overrides = *ROCKS, *sizes, *METHODS[method]
    alone = train(trainer(*overrides, seeds=[7]), 8)
    among = train(trainer(*overrides, seeds=range(40)), 8)
    assert_same_bits(alone, 0, among, 7)
    assert_same_bits(alone, 0, train(trainer(*overrides, seeds=[3, 9, 7]), 8), 2)
    assert not torch.equal(among["entropy"][7], among["entropy"][8])


def test_a_diverged_seed_leaves_its_neighbours_untouched():
    healthy, poisoned = (trainer(*ROCKS, *SMALL, *REPLAY, *METHODS["GRU-CRAux"]) for _ in range(2))
    poisoned.topology.encoders[1].hidden.data[0] = torch.nan
    state = train(poisoned, 5)
    assert state["grad_norm"][0].isnan().all()
    assert_same_bits(train(healthy, 5), 1, state, 1)


@pytest.mark.parametrize("method", METHODS)
def test_the_torch_definitions_train_as_the_kernels_do(method):
    # A large eps, or Adam would magnify the rounding of gradients that are nearly zero.
    overrides = *ROCKS, *SMALL, *REPLAY, *METHODS[method], "optimizer.eps=1e-3"
    kernels = train(trainer(*overrides), 5)
    definitions = train(trainer(*overrides, "fast_paths=false"), 5)
    torch.testing.assert_close(kernels, definitions, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_updates_leak_no_memory(method):
    """tracemalloc sees Numba's arrays too, and the Python side of any tensor that is kept."""
    built = trainer(*ROCKS, *SMALL, *REPLAY, *METHODS[method])
    train(built, 3)  # compiles
    tracemalloc.start()
    held = []
    for _ in range(3):
        for _ in range(30):
            built.update()
        gc.collect()
        sys._clear_internal_caches()  # one keeps thousands of attribute names, and fills slowly
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[2] - held[1] < 30 * 300
