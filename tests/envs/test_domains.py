import numpy as np
import pytest
from conftest import SHARED_POMDPS

from crax.envs.heaven_hell import heaven_hell
from crax.envs.pomdp_file import pomdp_file
from crax.envs.rock_sample import rock_sample
from crax.envs.shopping import shopping
from crax.errors import CraxError
from crax.planning import random_policy

AUTHORS_FILES = {
    "heavenhell_1.pomdp": (heaven_hell, 1),
    "heavenhell_3.pomdp": (heaven_hell, 3),
    "heavenhell_4.pomdp": (heaven_hell, 4),
    "shopping_2.v1.pomdp": (shopping, 2),
    "shopping_3.v1.pomdp": (shopping, 3),
    "shopping_5.v1.pomdp": (shopping, 5),
    "rock_sample_5_6.v0.pomdp": (rock_sample, 5, 6, 0),
    "rock_sample_5_6.v1.pomdp": (rock_sample, 5, 6, 1),
    "rock_sample_5_6.v2.pomdp": (rock_sample, 5, 6, 2),
}


@pytest.mark.parametrize("name", AUTHORS_FILES)
def test_domain_equals_the_authors_file(name, expected):
    domain, *settings = AUTHORS_FILES[name]
    ours, theirs = domain(*settings), pomdp_file(str(SHARED_POMDPS / "files" / name))
    for table in "n_observations", "discount", "terminal", "offsets", "successor", "observation", "reward":
        np.testing.assert_array_equal(getattr(ours, table), getattr(theirs, table), err_msg=table)
    np.testing.assert_allclose(ours.start, theirs.start, rtol=1e-12)
    np.testing.assert_allclose(ours.probability, theirs.probability, atol=1e-6)  # the files have six decimals

    keys = "random_return_100", "random_discounted_return_100", "random_episode_length_100"
    assert random_policy(ours, 100) == pytest.approx([expected[name][key] for key in keys], 1e-6, 1e-6)


@pytest.mark.parametrize(
    ("domain", "settings", "sizes"),
    [
        (heaven_hell, [7], (60, 4, 31)),
        (shopping, [1], (1, 6, 2)),
        (shopping, [6], (1296, 6, 72)),
        (rock_sample, [7, 8, 0], (12544, 13, 3)),
        (rock_sample, [3, [[0, 0], [2, 1]], 2], (36, 7, 11)),
    ],
)
def test_other_sizes_are_proper_models(domain, settings, sizes):
    model = domain(*settings)
    assert (model.n_states, model.n_actions, model.n_observations) == sizes
    np.testing.assert_allclose(np.bincount(model.row, model.probability), np.ones(model.terminal.size))
    assert model.start.sum() == pytest.approx(1)
    assert model.terminal.any()


@pytest.mark.parametrize(
    ("domain", "settings", "cause"),
    [
        (heaven_hell, [0], "at least 1"),
        (heaven_hell, [10**9], "too large"),
        (shopping, [1000], "too large"),
        (rock_sample, [30, 500, 2], "too large"),
        (rock_sample, [5, 6, 3], "env.version"),
        (rock_sample, [2, 5, 2], "env.rocks"),
        (rock_sample, [2, [[0, 0], [0, 0]], 2], "distinct"),
    ],
)
def test_bad_settings_are_refused(domain, settings, cause):
    with pytest.raises(CraxError, match=cause):
        domain(*settings)
