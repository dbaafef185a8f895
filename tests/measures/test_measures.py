"""Each measure where its answer is known."""

import math
from functools import cache

import numpy as np
import pytest
import torch
from helpers import METHODS, QUIET, SMALL, job, trainer
from studies import home, numbers, train  # noqa: F401

import crax
from crax.aux_tasks.base import AuxTask
from crax.errors import CraxError
from crax.execution.cohort import Cohort
from crax.measures.prediction import likelihoods
from crax.measures.probe import Probe
from crax.measures.suite import Suite, why_unmeasurable
from crax.metrics.names import is_measure
from crax.ops.sparse import Sparse

DOMAINS = ["heaven_hell", "shopping", "rock_sample"]
TINY = [*SMALL, *METHODS["GRU-CRAux"], *QUIET, "env.size=1", "env.horizon=12", "steps=420", "measures=true"]
PRIEST_SAYS = (13, 14)  # on HeavenHell-3


@cache
def suite(env):
    return Suite(trainer(f"env={env}", seeds=[0]).rollout.env.spec, horizon=100)


def measured(env, method):
    return suite(env).measure(trainer(f"env={env}", f"+method={method}", seeds=[0]).topology, 1)[0]


def by_brute_force(histories, row):
    """The belief after a history, and Pr(o, r | h, a), from the model's table alone."""
    model, belief = histories.model, histories.model.start
    tokens = histories.token.index.flatten(0, 1)[row - histories.age[row] + 1 : row + 1].tolist()
    state, action = np.divmod(model.row, model.n_actions)
    for a, o in tokens:
        fits = (action == a) & (model.observation == o - model.n_actions - 1) & model.goes_on
        belief = np.bincount(model.successor, fits * belief[state] * model.probability, model.n_states)
        belief /= belief.sum()

    def chance(a, o, r):
        return (belief[state] * model.probability)[
            (action == a) & (model.observation == o) & (model.reward == r)
        ].sum()

    return belief, chance


@pytest.mark.parametrize("env", DOMAINS)
def test_the_histories_have_their_exact_beliefs_and_are_split_by_episode(env):
    histories = suite(env).histories
    for row in np.random.default_rng(0).choice(len(histories.age), 12):
        assert histories.beliefs[[row]].toarray()[0] == pytest.approx(
            by_brute_force(histories, row)[0], abs=1e-5
        )
    assert not set(histories.episode[: histories.fitted]) & set(histories.episode[histories.held_out])
    assert len(histories.held_out) > 400
    tokens = histories.token.index.flatten(0, 1).numpy()
    texts = np.array([str(tokens[n - age : n + 1].tolist()) for n, age in enumerate(histories.age)])
    assert not set(texts[: histories.fitted]) & set(texts[histories.held_out])


def test_the_histories_take_the_priests_word_to_both_exits():
    histories = suite("heaven_hell").histories
    sure = histories.beliefs.toarray() > 0.99
    for rows in (slice(histories.fitted), histories.held_out):
        assert sure[rows].any(1).mean() > 0.25
        assert sure[rows][:, [6, 9, 20, 23]].any(0).all()  # each exit, with heaven on either side


@pytest.mark.parametrize("env", DOMAINS)
def test_true_belief_scores_perfectly(env):
    perfect = dict.fromkeys(["belief_r2", "hidden_r2", "together", "apart"], 1)
    assert measured(env, "true_belief") == pytest.approx(perfect, abs=5e-4)


def test_react_1_cannot_recall_the_side():
    stick = suite("heaven_hell")
    histories, topology = stick.histories, trainer("+method=react_1", seeds=[0]).topology
    features = torch.tensor(stick.encode(topology, 1)[0][0].toarray())
    decoded = Probe(histories, features).decoder()(features)[:, histories.hidden][:, 1]
    east = histories.marginals[:, histories.hidden][:, 1]
    seen = histories.token.index.flatten(0, 1)[:, 1] - stick.spec.first_observation
    told = torch.isin(seen, torch.tensor(PRIEST_SAYS))
    assert (decoded - east)[told].abs().max() < 0.05
    assert (decoded - east)[~told & (east != 0.5)].abs().mean() == pytest.approx(0.5, abs=0.02)
    assert measured("heaven_hell", "react_1")["hidden_r2"] < 0.4


def test_noise_scores_as_a_guess_and_scale_does_not_matter():
    stick, generator = suite("heaven_hell"), torch.Generator().manual_seed(0)
    noise = torch.randn(len(stick.histories.age), 8, generator=generator)
    guess = {"belief_r2": 0, "hidden_r2": 0, "together": 0, "apart": 0.5}
    assert stick._score([noise], ()) == pytest.approx(guess, abs=0.05)
    noisy = stick.histories.marginals + 0.3 * torch.randn(
        stick.histories.marginals.shape, generator=generator
    )
    assert stick._score([noisy * 100 + 7], ()) == pytest.approx(stick._score([noisy], ()), abs=1e-3)


def test_each_direction_of_the_principle_can_fail_alone():
    stick = suite("heaven_hell")
    histories, belief = stick.histories, stick.histories.marginals
    merges_too_much = stick._score([belief[:, ~histories.hidden]], ())
    assert merges_too_much["together"] == 1 and merges_too_much["apart"] == pytest.approx(0.5, abs=0.05)
    names = torch.randn(histories.episode.max() + 1, 8, generator=torch.Generator().manual_seed(0))
    merges_too_little = stick._score([torch.cat([belief, 10 * names[histories.episode]], 1)], ())
    assert merges_too_little["hidden_r2"] > 0.99 and merges_too_little["together"] < 0.1


class Given(AuxTask):
    def __init__(self, chances):
        super().__init__()
        self.chances = chances

    def log_likelihood(self, x, window, generator):
        return self.chances.log().expand(x.shape[:-1])


@pytest.mark.parametrize("env", DOMAINS)
def test_the_exact_predictor_has_a_kl_of_0(env):
    stick = suite(env)
    predictions, chance = stick.predictions, cache(lambda row: by_brute_force(stick.histories, row)[1])
    (actions, seen), rewards = predictions.window.outcome.index.T.tolist(), predictions.window.reward.tolist()
    asked = zip(predictions.history, actions, seen, rewards, strict=True)
    exact = torch.tensor([chance(row)(a, o - stick.spec.first_observation, r) for row, a, o, r in asked])
    x = torch.zeros(1, len(exact), 1)
    assert predictions.weight.sum() == pytest.approx(1, abs=1e-5)
    assert predictions.kl(Given(exact), x) == [
        pytest.approx({"predictor_kl": 0, "predictor_kl_error": 0}, abs=1e-5)
    ]
    assert predictions.kl(Given(exact / 2), x)[0]["predictor_kl"] == pytest.approx(math.log(2), abs=1e-5)
    assert predictions.kl(AuxTask(), x) == [{}]


def test_the_vaes_kl_is_within_its_stated_error_of_quadrature():
    predictions, built = (
        suite("heaven_hell").predictions,
        trainer("aux_topology=raux", "aux_task.latent=1", seeds=[0]),
    )
    vae, count = built.topology.task, len(predictions.history)
    with torch.no_grad():  # a latent that matters, and a q that is far from the posterior
        vae.generative.hidden[:, 64] *= 8
        vae.inference.output *= 10
    x = torch.randn(1, count, 64, generator=torch.Generator().manual_seed(0)) / 4
    z = torch.special.ndtri((torch.arange(400) + 0.5) / 400)
    window = predictions.window._replace(
        outcome=Sparse(*(part.expand(1, 400, -1, -1).contiguous() for part in predictions.window.outcome)),
        reward=predictions.window.reward.expand(1, 400, -1).contiguous(),
    )
    with torch.no_grad():
        inputs = x[:, None].expand(1, 400, -1, -1), z.view(1, 400, 1, 1).expand(1, 400, count, 1)
        marginal = vae._decode(*map(torch.Tensor.contiguous, inputs), window, vae.likelihood.target(window))
    truth = (predictions.weight * np.log(predictions.chance / marginal[0].exp().mean(0).numpy())).sum()
    (found,) = predictions.kl(vae, x)
    assert abs(found["predictor_kl"] - truth) <= found["predictor_kl_error"] <= 0.05 * truth
    many = next(draws for draws in likelihoods(vae, x, predictions.window) if draws.shape[1] >= 512)
    assert predictions.estimate(many[0])[0] == pytest.approx(truth, abs=0.01)


def test_measuring_changes_no_training_number_and_survives_regrouping():
    off, on = job(*TINY, "seed=0", "measures=false", "output_dir=off"), job(*TINY, "seed=0", "output_dir=on")
    together = job(*TINY, "seed=[0,1,2]", "output_dir=together")
    cohort = Cohort(together, [0, 2], "cpu")
    for _ in range(3):
        cohort.update()
    together.folder.mkdir(parents=True)
    cohort.save_checkpoints()
    for study in (off, on, together):
        train(study)
    (plain, weights), (curve, same_weights) = numbers(off.run(0)), numbers(on.run(0))
    assert off.name == on.name
    np.testing.assert_equal(weights, same_weights)
    assert plain == {name: values for name, values in curve.items() if not is_measure(name)}
    assert curve == together.run(0).read()["curve"]

    frame = crax.load_results("on").dropna(subset="hidden_r2")
    assert list(frame["step"]) == [420 * n // 100 for n in (1, 2, 4, 6, 8, 10, 14, 20, 30, 50, 100)]
    stored = crax.load_agent("on").measure()
    assert {"hidden_r2_aux_untrained", "apart_rl", "predictor_kl"} < set(stored.index)
    assert stored.to_dict() == pytest.approx(
        frame.iloc[-1][list(filter(is_measure, frame))].to_dict(), abs=1e-4
    )


@pytest.mark.parametrize(
    "body",
    [
        "states: 1 actions: 1 observations: 1 T: * identity O: * uniform",
        "states: 3 actions: 2 observations: 1 T: * identity O: * uniform R: 0 : 1 : * : * 1",
        "states: 2 actions: 2 observations: 2 start: 1 0 T: * uniform O: * : 0 : 0 1 O: * : 1 : 1 1",
        "states: 40 actions: 2 observations: 2 T: * uniform O: * uniform "
        + " ".join(f"R: 1 : {n} : * : * {n}" for n in range(40)),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_problem_with_nothing_to_measure_has_no_score(body, tmp_path):
    (tmp_path / "odd.pomdp").write_text(f"discount: 0.9 values: reward {body}")
    odd = [
        "env=pomdp_file",
        f"env.path='{tmp_path}/odd.pomdp'",
        "env.horizon=1" if "states: 3" in body else "seed=0",
    ]
    built = trainer(*odd, *SMALL, *METHODS["GRU-RAux"], seeds=[0])
    (scores,) = Suite(built.rollout.env.spec, built.rollout.env.horizon).measure(built.topology, 1)
    assert math.isnan(scores["hidden_r2"])
    assert ("predictor_kl" in scores) == ("states: 40" not in body)


def test_what_cannot_be_measured_says_why():
    assert "20,000 states" in why_unmeasurable(
        trainer("env=shopping", "env.size=12", seeds=[0]).rollout.env.spec
    )
    study = job("env=gymnasium", "env.id=CartPole-v1", "steps=100", "output_dir=study", "wandb.mode=disabled")
    train(study)
    assert not any(map(is_measure, study.run(0).read()["curve"]))
    with pytest.raises(CraxError, match="not a finite POMDP"):
        crax.load_agent("study").measure()
