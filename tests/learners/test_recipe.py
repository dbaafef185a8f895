"""The default way to learn: each ingredient by hand, its freedom of scale, and runs that go on."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import QUIET, SMALL, job, trainer
from studies import TINY, home, numbers, train  # noqa: F401

from crax.envs.base import Spec
from crax.envs.window import Window
from crax.execution.cohort import Cohort
from crax.learners.scales import TypicalGain, TypicalReward
from crax.ops.clock import count_steps
from crax.ops.mlp import mlp_definition
from crax.ops.sparse import Sparse
from crax.population import Population
from crax.schedules import Cooling
from crax.training.novelty import Novelty
from crax.training.optimizers import Adam
from crax.training.time_outs import TimeOuts

ONE = Population([0], 1)
ARMS = """discount: {} values: reward states: 1 actions: good bad odd observations: 1
T: * identity {} O: * uniform R: good:*:*:* {} R: odd:*:*:* {}"""


def lane(*values):
    return torch.tensor(values).view(1, -1, 1)


def arms(*numbers):
    Path("arms.pomdp").write_text(ARMS.format(*numbers))
    return ["env=pomdp_file", "env.path=arms.pomdp", "representation=reactive", "output_dir=study", *QUIET]


def test_novelty_by_hand(backend):
    novelty = Novelty(ONE, Spec(2, (5,), 1, None, 0.9))

    def take(actions, seen, reals, rewards, done):
        index = torch.stack([lane(*actions), 3 + lane(*seen), 8 + 0 * lane(*seen)], dim=-1)
        value = torch.stack([*[torch.ones(1, len(seen), 1)] * 2, lane(*reals)], dim=-1)
        novelty.mean.zero_()  # so that nothing is scaled down
        return novelty(
            Window(None, None, Sparse(index, value), lane(*rewards), None, lane(*done).bool())
        ).flatten()

    # The action and a real's fraction make nothing new. A real's whole part and a reward's sign do.
    first = take([0, 1, 0, 0, 0], [1, 1, 2, 2, 2], [0.2, 0.9, 0.0, 1.5, 1.5], [0, 0, 0, 0, -3.0], [0] * 5)
    assert first.tolist() == [0.5, 0, 0.5, 0.5, 0.5]
    # The episode goes on into this window, and ends. Then its first outcome has occurred in two.
    second = take([0, 0], [1, 1], [0.0, 0.0], [0.0, 0], [1, 0])
    assert second.tolist() == pytest.approx([0, 1 / (1 + 2 / 1.05)])


def test_the_heat_follows_the_policy():
    cooling = Cooling(Population([0, 1, 2], 1), 1000)
    cooling.observe(torch.tensor([1, 0.75, 0]), 500)
    clocks = [500 * 0.1, 500 * (0.1 + 14 / 8), 500 * 4]
    assert cooling(None).tolist() == pytest.approx([1 / (1 + (clock / 1000) ** 2) for clock in clocks])
    # At four times the prime the speeds are a quarter, and the least speed is 12 / 40.
    cooling.observe(torch.tensor([1, 0.75, 0]), 11_500)
    speeds = [12 / 40, (0.1 + 14 / 8) / 4, 1]
    assert cooling.clock.tolist() == pytest.approx(np.add(clocks, 11_500 * np.array(speeds)))


def test_the_clock_counts_each_episodes_steps_across_windows(backend):
    generator = torch.Generator().manual_seed(0)
    done, age = torch.rand(2, 60, 3, generator=generator) < 0.04, torch.tensor([[0, 250, 4090]] * 2)
    expected, counts = torch.zeros(2, 2, 60, 3, dtype=torch.long), age.tolist()
    for s, t, i in np.ndindex(done.shape):
        expected[0, s, t, i] = counts[s][i]
        expected[1, s, t, i] = counts[s][i] if done[s, t, i] else min(counts[s][i] + 1, 4095)
        counts[s][i] = 0 if done[s, t, i] else int(expected[1, s, t, i])
    found = torch.empty(3, 2, 2, 20, 3, 3, dtype=torch.long)
    for window, out in zip(done.chunk(3, dim=1), found, strict=True):
        count_steps(age, window.contiguous(), *out)
    digits = torch.cat([*found], dim=2) - torch.tensor([0, 16, 32])
    assert ((digits >= 0) & (digits < 16)).all() and expected.max() == 4095
    assert torch.equal(digits @ torch.tensor([1, 16, 256]), expected) and age.tolist() == counts


@pytest.mark.parametrize("critic", ["history", "history_state"])
@pytest.mark.parametrize("encoder", ["gru", "reactive"])
def test_the_critic_reads_the_clock_beside_its_other_inputs(encoder, critic):
    built = trainer(*SMALL, "env=shopping", f"representation={encoder}", f"critic={critic}")
    window, network = built.update()[0], built.learner.critic.network
    network.output.data.normal_()
    features, spec = built.rollout.features(weights_changed=True), built.learner.spec
    seen = features[0].dense(built.topology.encoders[0].size.width) if encoder == "reactive" else features[0]
    state = [window.state.dense(spec.state.width)] if window.state else []
    x = torch.cat([seen, window.clock.dense(48), *state], dim=-1)
    expected = built.learner.critic.scale * mlp_definition(network.weights, [x], None)[..., 0]
    assert torch.allclose(built.learner.value(features, window), expected, rtol=1e-4, atol=1e-4)
    assert window.clock.index[0, :, 0, 0].tolist() != [0] * 7


@pytest.mark.parametrize("clock", [True, False])
def test_only_a_critic_with_a_clock_knows_how_much_of_an_episode_is_left(clock):
    keys = "env=passive_t_maze", "env.size=40", "representation=reactive", f"learner.critic_clock={clock}"
    built = trainer(*keys, "learner.bonus_weight=0", seeds=[0])
    errors = [built.update()[1]["value_loss"].item() for _ in range(300)]
    assert (np.mean(errors[-50:]) < 0.005) == clock


def test_time_outs_by_hand():
    time_outs = TimeOuts(ONE, 0.0)

    def take(rewards, terminal, done):
        return time_outs(
            Window(None, None, None, lane(*rewards), lane(*terminal).bool(), lane(*done).bool())
        ).item()

    assert take([0.0, -1], [0, 0], [0, 1]) == 0  # the problem may have no positive reward
    assert take([2.0, 2, 0], [0, 0, 0], [0, 0, 1]) == 1 / 2  # an episode that was paid, however often
    assert take([0.0, -1], [0, 1], [1, 1]) == 3 / 4
    assert take([-1.0, -1, 0, 0], [1, 1, 1, 1], [1, 1, 1, 1]) == 3 / 8  # no more than were cut


def test_an_agent_that_has_cooled_and_stops_being_paid_is_heated_again():
    def heats(*overrides):
        built = trainer(*SMALL, *overrides, seeds=[0])
        learner = built.learner
        learner.cooling.clock += 9 * learner.cooling.steps
        if built.time_outs:  # it was paid once, and has timed out ever since
            built.time_outs.ever_paid.fill_(True)
            built.time_outs.counts[:, 1:] = 1e6
        built.update()
        return learner.heat.item(), learner.bonus_share.item()

    assert heats() == pytest.approx((0.8, 0.3), rel=0.002)
    assert heats("learner.reheating=false") == pytest.approx((1 / 82, 82**-1.5))


def test_novelty_that_is_mostly_noise_is_scaled_down():
    novelty, shape = Novelty(ONE, Spec(2, (), 1, None, 0.9)), (1, 50, 1)
    for _ in range(600):
        outcome = Sparse(torch.zeros(*shape, 2, dtype=torch.long), 1e3 * torch.randn(*shape, 2))
        found = novelty(Window(None, None, outcome, torch.zeros(shape), None, torch.rand(shape) < 0.1))
    assert found.mean().item() == pytest.approx(0.05, rel=0.1)


def test_a_rare_huge_number_does_not_set_the_units():
    reward, gain = TypicalReward(ONE, 0.5), TypicalGain(ONE, 0.01)
    assert [reward(lane(*own)).item() for own in ([0.0, 0], [0, -4.0], [0.0, 0], [1.0, 1])] == pytest.approx(
        [1e-12, 4, 4, 4 / 2.5]
    )
    for _ in range(1000):
        gain.add_advantages(lane(3.0, -3), torch.zeros(1))
    gain.add_advantages(lane(1e9, -1e9), torch.zeros(1))
    assert gain(torch.zeros(1)).item() == pytest.approx(3 * math.sqrt(0.99 + 0.01 * 10), rel=1e-3)


@pytest.mark.parametrize(("max_step", "step"), [(None, 0.3 / math.sqrt(0.001)), (1, 1)])
def test_a_spike_after_quiet_gradients_moves_a_weight_by_its_rate(backend, max_step, step):
    weight, one = torch.nn.Parameter(torch.zeros(1, 2)), torch.ones(1)
    keys = {"lookup_lr_factor": 1, "heat_exponent": 0, "max_step": max_step}
    optimizer = Adam([weight], 0.01, 1, max_grad_norm=9, beta1=0.7, beta2=0.999, eps=1e-8, **keys)
    optimizer.counts += 10**6
    optimizer.step({weight: torch.tensor([[1.0, -1]])}, one[0], one)
    assert weight.flatten().tolist() == pytest.approx([-0.01 * step, 0.01 * step], rel=1e-4)


@pytest.mark.parametrize("learner", ["a2c", "ppo"])
def test_the_barrier_and_the_bonus_change_the_step_and_not_the_rewards(learner):
    def updated(*overrides):
        built = trainer(*SMALL, "env=shopping", "aux_topology=raux", f"learner={learner}", *overrides)
        built.learner.actor.output_bias.data[:, 0] = -3
        window, logs = built.update()
        return window.reward, logs["grad_norm"], built.learner.actor.output_bias[:, 0]

    reward, norm, punished = updated("learner.barrier_weight=100")
    assert (punished > -3).all()
    for off in (["learner.barrier_weight=0"], ["learner.barrier_weight=100", "learner.bonus_weight=0"]):
        other = updated(*off)
        assert other[0].equal(reward) and not other[1].equal(norm)


def test_the_scale_of_rewards_changes_nothing():
    def weights(scale):
        built = trainer(*arms(0.9, "", scale, -3 * scale), *SMALL)
        for _ in range(10):
            built.update()
        return built.learner.actor.state_dict()

    torch.testing.assert_close(weights(2.0**-14), weights(2.0**30))


@pytest.mark.parametrize(
    ("numbers", "best"),
    [((1, "", 7, 0), 700), ((0.9, "T: odd : * reset", 2, -3e3), 200)],
    ids=["no discount", "a huge penalty"],
)
def test_it_learns_whatever_the_discount_and_the_largest_reward(numbers, best):
    train(study := job(*arms(*numbers), "steps=4e5", "learner.width=8", "learner.cooling_steps=1e5"))
    assert study.run(0).read()["curve"]["sampled_return"][-1] > 0.97 * best


def test_changing_one_part_changes_no_other():
    plain, other = job("env=shopping"), job("env=shopping", "optimizer=adamw", "+method=gru_craux")
    assert plain.settings["learner"] == other.settings["learner"] == job().settings["learner"]
    tuned = [
        job("+tuned=paper", "+method=gru", *own).settings for own in ([], ["optimizer=adamw", "learner=ppo"])
    ]
    assert all(
        own["learner"]["entropy_weight"] == 0.035 and own["optimizer"]["lr"] == 0.0025 for own in tuned
    )


def test_more_steps_go_on_from_the_shorter_run_to_the_bit(monkeypatch):
    common = [*TINY, "seed=[0,1]", "measures=true"]
    train(whole := job(*common, "steps=1050", "output_dir=whole"))
    train(job(*common, "steps=485", "seed=1", "output_dir=study"))
    starts, update = [], Cohort.update
    monkeypatch.setattr(
        Cohort, "update", lambda self, *rest: (starts.append((self.seeds, self.steps)), update(self, *rest))
    )
    train(longer := job(*common, "steps=1050", "output_dir=study"))
    assert min(steps for seeds, steps in starts if 1 in seeds) == 504
    (curve, weights), (true_curve, true_weights) = numbers(longer.run(1)), numbers(whole.run(1))
    np.testing.assert_equal(weights, true_weights)
    for name in ("return", "entropy", "sampled_return", "belief_r2_untrained"):
        assert curve[name][60:] == true_curve[name][60:]
    assert abs(np.cumsum(curve["episodes"]) - np.cumsum(true_curve["episodes"])).max() <= 3
    assert sum(curve["episodes"]) == sum(true_curve["episodes"])


@pytest.mark.parametrize(
    "overrides",
    [
        "optimizer.final_lr_fraction=0",
        "learner.entropy_weight=0.2 learner.final_entropy_weight=0.1",
        "learner._target_=own_learner.Watched",
    ],
)
def test_a_run_whose_schedule_spans_it_is_no_start_for_another(overrides):
    assert trainer(*SMALL).extendable and not trainer(*SMALL, *overrides.split()).extendable


def test_an_annealed_heat_follows_the_run_whatever_the_policy():
    built = trainer(*SMALL, "lanes=5", "window=10", "steps=200", "learner.final_heat=1e-4", seeds=[0])
    heats = [(built.update(), built.learner.heat.item())[1] for _ in range(4)]
    assert heats == pytest.approx([1, 10**-0.25, 0.1, 10**-2.25], rel=1e-5)
    assert not built.extendable


def test_optimism_by_hand():
    learner = trainer(*SMALL, "env=rock_sample", "learner.optimism=2", seeds=[0, 1, 2]).learner
    learner.heat.copy_(torch.tensor([1, 0.125, 0]))
    reward, discount = learner.hoped_for(lane(-8.0, 3).repeat(3, 1, 1))
    assert reward.flatten().tolist() == [0, 3, -6, 3, -8, 3]
    assert discount.flatten().tolist() == pytest.approx([0.99, 0.96, 0.95])
