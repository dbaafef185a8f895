import pytest
from storage.test_results import HEAVEN_HELL, store

import crax
from crax.errors import CraxError
from crax.storage.filters import select
from crax.storage.results import read_runs
from crax.storage.store import find_runs


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Each run has a seed of its own."""
    folder = tmp_path_factory.mktemp("study")
    store(folder, [1], 0, optimizer={"name": "adam", "lr": 0.002}, sizes=[4, 8], tied=True)
    store(folder, [1], 1, optimizer={"name": "adam", "lr": 0.02}, sizes=[4], tied=True, status="failed")
    store(folder, [1], 2, method="GRU-RAux", optimizer={"name": "sgd", "lr": 0.002}, code="cold")
    store(folder, [1], 10, method="A, b [é]", label="Heaven", env=HEAVEN_HELL, tied=False)
    return folder


@pytest.fixture(scope="module")
def runs(study):
    return read_runs(find_runs(study))[0]


@pytest.mark.parametrize(
    ("where", "seeds"),
    [
        ("method=GRU", [0, 1]),
        ("method=GRU*", [0, 1, 2]),
        ("method!=GRU,GRU-RAux", [10]),
        ("method=A, b [é]", [10]),
        ("problem=Heaven", [10]),
        ("env=heaven_hell", [10]),
        ("env.size=3", [10]),
        ("variant=optimizer.lr=0.02, sizes=[4]", [1]),
        ("variant=", [2, 10]),
        ("seed=1", [1]),
        ("seed=[0, 10]", [0, 10]),
        ("seed=range(1,3),10", [1, 2, 10]),
        ("seed=range(2)", [0, 1]),
        ("status=failed,unfinished", [1]),
        ("status!=unfinished", [0, 1, 2, 10]),
        ("current=false", [2]),
        ("optimizer.lr=2e-3", [0, 2]),
        ("optimizer.lr!=0.002", [1, 10]),
        ("optimizer=sgd", [2]),
        ("sizes=[4,8]", [0]),
        ("sizes=[4]", [1]),
        ("tied=True", [0, 1]),
        (["optimizer.lr=0.002", "method=GRU"], [0]),
        ({"method": ["A, b [é]", "GRU"], "seed": range(1, 3)}, [1]),
        ({"tied": False}, [10]),
    ],
)
def test_a_filter_chooses(runs, where, seeds):
    assert sorted(select(runs, where)["seed"]) == seeds


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("method=GRU,LSTM", "no run has method=LSTM. Choose from: 'A, b [é]', GRU, GRU-RAux"),
        ("method!=gru", "no run has method=gru"),
        ("optimizer.lr=0.2", "Choose from: 0.002, 0.02"),
        ("lr=0.002", "no run has a setting 'lr'. Choose from: optimizer.lr"),
        ("status=unfinished", "no run has status=unfinished. Choose from: finished, failed"),
        (["env=Heaven", "seed=0"], "no run of those with env=Heaven has seed=0. Choose from: 10"),
        ("GRU", "'GRU' is not a filter"),
    ],
)
def test_a_filter_that_fits_nothing_names_the_choices(runs, where, message):
    with pytest.raises(CraxError) as error:
        select(runs, where)
    assert message in str(error.value)


def test_loaded_runs_keep_the_names_that_they_have_in_the_whole_study(study):
    frame = crax.load_results(study, where="optimizer.lr=0.02")
    assert frame[["seed", "variant"]].to_numpy().tolist() == [[1, "optimizer.lr=0.02, sizes=[4]"]]
