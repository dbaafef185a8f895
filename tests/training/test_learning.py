"""Returns, losses, and which weights each loss moves."""

import math

import numpy as np
import pytest
import torch
from helpers import METHODS, REPLAY, SMALL, trainer

from crax.aux_tasks.vae import VAE
from crax.envs.base import Spec
from crax.envs.window import Window
from crax.learners.critic import Critic
from crax.learners.losses import advantages
from crax.learners.scales import RunningRMS
from crax.metrics.curves import Curves
from crax.metrics.logs import Logs, together
from crax.networks import Size
from crax.ops.sparse import Sparse
from crax.population import Population
from crax.population.tensors import map_tensors


def lane(*values):
    return torch.tensor(values).view(1, -1, 1)


def test_advantages_by_hand_across_a_terminal_state_and_a_time_limit(backend):
    # Steps 0-1 end in a terminal state, 2-3 are cut by the time limit, and 4 is cut by the window.
    result = advantages(
        r_t=lane(1.0, 2, 3, 4, 5),
        v_t=lane(10.0, 20, 30, 40, 50),
        v_tp1=lane(20.0, 999, 40, 8, 6),
        terminal_t=lane(False, True, False, False, False),
        done_t=lane(False, True, False, True, False),
        discount=0.5,
        gae_lambda=0.5,
    )
    # δ = 1, −18, −7, −32, −42
    assert result.flatten().tolist() == [1 - 18 / 4, -18, -7 - 32 / 4, -32, -42]


@pytest.mark.parametrize("method", METHODS)
def test_a_time_limit_bootstraps_from_the_true_last_history(backend, method):
    built = trainer(*SMALL, *METHODS[method], "env=shopping", "env.size=2", "env.horizon=3")
    rollout, critic = built.rollout, built.learner.critic
    critic.network.output.data.normal_()
    window = rollout.collect()
    following = rollout.next_values(built.learner.value(rollout.features(), rollout.window).detach(), critic)
    assert (window.done & ~window.terminal).sum(1).max() == 2
    for t in range(7):
        # The whole history from the start, with this step's outcome as one more token.
        tokens = map_tensors(
            lambda a, b, t=t: torch.cat([a[:, : t + 1], b[:, t, None]], 1), window.token, window.outcome
        )
        first = torch.cat([window.first[:, : t + 1], torch.zeros(2, 1, 3, dtype=torch.bool)], dim=1)
        features = (encoder.unroll(encoder.blank(3), tokens, first) for encoder in rollout.encoders)
        clock = map_tensors(lambda part, t=t: part[:, t, None].repeat(1, t + 2, 1, 1), window.next_clock)
        true = critic(*features, clock)[:, -1]
        goes_on = ~window.terminal[:, t]
        torch.testing.assert_close(following[:, t][goes_on], true[goes_on])


@pytest.mark.parametrize(("share", "progress", "tau"), [(1, 0.5, 0.2), (0.4, 0.2, 0.2), (0.4, 0.9, 0.1)])
def test_a2c_losses_by_hand(backend, share, progress, tau):
    overrides = "learner.entropy_weight=0.4", "learner.final_entropy_weight=0.1", "learner.value_weight=3"
    learner = trainer(
        "+tuned=paper",
        "+method=gru",
        "representation.width=1",
        f"learner.entropy_decay_share={share}",
        *overrides,
        seeds=[0],
    ).learner
    learner.actor.output.data.zero_()
    learner.actor.output_bias.data[0] = torch.tensor([0.5, 0.25, 0.125, 0.125]).log()
    actions, ends = Sparse(lane(0, 1)[..., None], None), lane(True, True)
    window = Window(None, ends, actions, lane(2.0, -4), ends, ends)
    loss, logs = learner.loss(
        [torch.zeros(1, 2, 1, 1)], window, lambda value, _: value, torch.tensor(progress).double()
    )
    # V = 0, so the centred advantages are ±3. The largest |reward| is 4.
    entropy = 1.75 * math.log(2)
    true = {
        "entropy": entropy,
        "policy_loss": -(math.log(0.5) - math.log(0.25)) / 2,
        "value_loss": (2**2 + 4**2) / 2 / 4**2,
        "entropy_loss": -tau * 4 * entropy / 3,
    }
    shown = {"explained_variance": 0, "entropy_weight": tau, "relative_entropy": 1.75 / 2}
    shown |= {"rarest_action": 0.125, "reward_rate": 1, "barrier_weight": 0, "bonus_weight": 0}
    assert {name: value.item() for name, value in logs.items()} == pytest.approx(true | shown, rel=1e-5)
    assert loss.item() == pytest.approx(
        true["policy_loss"] + true["entropy_loss"] + 3 * true["value_loss"], rel=1e-5
    )


def test_rescaling_leaves_the_values_as_they_are():
    critic, x = Critic(Population([0, 1], 1), SPEC, [Size(3, 3)], 8), torch.randn(2, 4, 5, 3)
    for weight in critic.parameters():
        weight.data.normal_()
    before = critic(x)
    critic.rescale(torch.tensor([7.0, 0.01]))
    torch.testing.assert_close(critic(x), before)
    torch.testing.assert_close(critic.network(x)[0], before[0, ..., None] / 7)


def test_running_rms_by_hand():
    rms = RunningRMS(Population([0], 1), rate=0.5)
    rms.add(lane(3.0, -3))
    assert rms(torch.zeros(1)).item() == pytest.approx(3)
    rms.add(lane(0.0, 0))
    assert rms(torch.zeros(1)).item() == pytest.approx(3**0.5)
    assert rms(torch.tensor([2.0])).item() == 2


ENCODER, SECOND, TASK = "topology.encoders.0", "topology.encoders.1", "topology.task"
HEADS = {"learner.actor", "learner.critic"}


@pytest.mark.parametrize(
    ("method", "by_rl", "by_aux", "at_aux_rate"),
    [
        ("GRU", HEADS | {ENCODER}, set(), set()),
        ("GRU-RAux", HEADS | {ENCODER}, {ENCODER, TASK}, {TASK}),
        ("GRU-CRAux", HEADS | {ENCODER}, {SECOND, TASK}, {SECOND, TASK}),
        ("aux_only", HEADS, {ENCODER, TASK}, {ENCODER, TASK}),
        ("mixed", HEADS | {ENCODER}, {SECOND, TASK}, {SECOND, TASK}),
        ("twin", HEADS | {ENCODER, SECOND}, set(), set()),
    ],
)
def test_which_loss_moves_which_weights(backend, method, by_rl, by_aux, at_aux_rate):
    built = trainer(*SMALL, *METHODS.get(method, [f"aux_topology={method}"]), "env=shopping")
    built.update()  # the critic's last layer starts at zero, which hides its first
    names, weights = zip(*built.named_parameters(), strict=True)

    def moved_by(loss):
        if not torch.is_tensor(loss):
            return set()
        gradients = torch.autograd.grad(loss.sum(), weights, allow_unused=True, retain_graph=True)
        return {name for name, g in zip(names, gradients, strict=True) if g is not None and g.any()}

    def within(parts):
        return {name for name in names if name.startswith(tuple(parts))}

    window, features = built.rollout.collect(), built.rollout.features()
    rl_loss, _ = built.learner.loss(built.topology.for_rl(features), window, built.rollout.next_values, 0)
    assert moved_by(rl_loss) == within(by_rl)
    assert moved_by(built.topology.aux_loss(features[-1], window)[0]) == within(by_aux)
    assert within(by_rl | by_aux) == set(names)
    fast = {weight for optimizer in built.optimizers[1:] for weight in optimizer.weights}
    assert {name for name, weight in zip(names, weights, strict=True) if weight in fast} == within(
        at_aux_rate
    )


def test_the_mixed_topology_gives_the_task_the_configured_encoder():
    keys = "aux_topology=mixed", "aux_topology.width=7", "representation=lstm", "representation.width=5"
    built = trainer(*SMALL, *keys)
    rl, aux = built.topology.encoders
    assert (type(rl).__name__, type(aux.stack.module).__name__) == ("GRU", "LSTM")
    built.update()
    assert [own.shape[-1] for own in built.rollout.features(weights_changed=True)] == [7, 5]


@pytest.mark.parametrize(
    ("overrides", "lookups"),
    [
        ("aux_topology=craux", {f"{ENCODER}.input", f"{SECOND}.input"}),
        ("representation=lstm", {f"{ENCODER}.stack.module.input.weight"}),
        ("representation=belief", {"learner.actor.hidden", "learner.critic.network.hidden"}),
        ("representation=reactive", {"learner.actor.hidden", "learner.critic.network.hidden"}),
        ("env=gymnasium env.id=CartPole-v1", set()),  # its inputs are dense
    ],
)
def test_only_look_ups_and_the_heads_have_rates_of_their_own(overrides, lookups):
    """Adam's first step is its rate, whatever the gradient."""
    built = trainer(
        *overrides.split(), "optimizer.lr=0.01", "optimizer.aux_lr=0.01", "optimizer.lookup_lr_factor=3"
    )
    before = {name: weight.clone() for name, weight in built.named_parameters()}
    built.descend(sum(weight.flatten(1).sum(1) for weight in built.weights), progress=torch.zeros(()))
    steps = {name: (before[name] - weight).mean().item() for name, weight in built.named_parameters()}
    rates = {name: 0.03 if name in lookups else 0.01 for name in before}
    heads = {"learner.actor.output": 0.005, "learner.critic.network.output": 0.03}
    assert steps == pytest.approx(rates | heads, rel=1e-3)


def test_a_grus_units_start_with_a_range_of_time_scales():
    gru = trainer("representation.width=3", "representation.keep_bias=4", seeds=[0]).topology.encoders[0]
    gru.hidden.data.zero_()
    nothing, out = Sparse(torch.zeros(1, 1, 2, dtype=torch.long), torch.zeros(1, 1, 2)), gru.blank(1)
    gru.step((torch.ones(1, 1, 3),), nothing, torch.tensor([[False]]), out)
    assert out[0].flatten().tolist() == pytest.approx([1 / (1 + math.exp(-bias)) for bias in (0, 2, 4)])


def test_craux_policy_reads_both_encoders():
    built = trainer(*METHODS["GRU-CRAux"])
    x, y = torch.randn(2, 2, 1, 1, 11)
    logits = [built.learner.actor(*built.topology.for_rl(pair)) for pair in ([x, x], [x, y], [y, x])]
    assert not any(torch.allclose(logits[0], other) for other in logits[1:])


def test_replay_updates_only_what_the_auxiliary_loss_trains():
    built = trainer(*SMALL, *REPLAY, *METHODS["GRU-CRAux"])
    for _ in range(3):
        built.update()
    rl, aux = built.optimizers
    assert rl.counts.unique().tolist() == [3]
    assert aux.counts.unique().tolist() == [3 + 2 * 2]  # the first window is shorter than a segment


# Pr(o, r | x) for two values of x. Under the first, o and r are tied, which only the latent can express.
JOINT = torch.tensor([[[0.5, 0], [0, 0.5]], [[0.1, 0.6], [0.05, 0.25]]])
SPEC = Spec(n_actions=1, categories=(2,), n_reals=0, rewards=(-1.0, 3.0), discount=1)


def outcomes(context, o, r):
    index = torch.stack([torch.zeros_like(o), SPEC.first_observation + o], dim=-1)[None, None]
    reward = torch.tensor(SPEC.rewards)[r][None, None]
    x = torch.eye(2)[context][None, None]
    return x, Window(None, None, Sparse(index, torch.ones(index.shape)), reward, None, None)


@torch.no_grad()
def marginal(vae, context):
    """Pr(o, r | x) under the generative model, by quadrature over its one latent dimension."""
    z = torch.linspace(-8, 8, 4001)
    x, action = torch.eye(2)[context].repeat(1, 4001, 1), torch.zeros(1, 4001, 1, dtype=torch.long)
    logits = vae.generative(x, z.view(1, -1, 1), Sparse(action, torch.ones(action.shape)))[0]
    return torch.einsum(
        "z,zo,zr->or", (-z * z / 2).softmax(0), logits[:, :2].softmax(1), logits[:, 2:].softmax(1)
    )


def test_the_elbo_is_the_exact_log_likelihood_less_a_kl(backend):
    vae, z = VAE(Population([0], 1), SPEC, Size(2, 1), width=16, latent=1), torch.linspace(-8, 8, 4001)
    vae.inference.output.data *= 5
    for context, o, r in np.ndindex(2, 2, 2):
        x, window = outcomes(*(torch.full((40_000,), n) for n in (context, o, r)))
        elbo, exact = -vae(x, window)["aux_loss"].item(), marginal(vae, context)[o, r].log().item()
        assert elbo < exact

        x, window = outcomes(*(torch.full((4001,), n) for n in (context, o, r)))
        mean, log_variance = vae.inference(x, vae.likelihood.target(window).token)[0, 0, 0]
        log_q = torch.distributions.Normal(mean, (log_variance / 2).exp()).log_prob(z).log_softmax(0)
        logits = vae.generative(x, z.view(1, 1, -1, 1), Sparse(window.action, torch.ones(1, 1, 4001, 1)))[
            0, 0
        ]
        log_posterior = (
            logits[:, :2].log_softmax(1)[:, o] + logits[:, 2:].log_softmax(1)[:, r] - z * z / 2
        ).log_softmax(0)
        assert exact - elbo == pytest.approx((log_q.exp() * (log_q - log_posterior)).sum().item(), abs=0.03)


def test_the_trained_vae_is_near_the_true_distribution():
    torch.manual_seed(0)
    vae = VAE(Population([0], 1), SPEC, Size(2, 1), width=32, latent=1)
    weights = list(vae.parameters())
    optimizer = torch.optim.Adam(weights)
    for step in range(1500):
        drawn = torch.multinomial(JOINT.flatten(), 512, replacement=True)
        loss = vae(*outcomes(*torch.unravel_index(drawn, JOINT.shape)))["aux_loss"]
        optimizer.zero_grad()
        loss.sum().backward()
        torch.nn.utils.clip_grad_norm_(weights, 1)
        optimizer.param_groups[0]["lr"] = 0.02 * (1 - step / 1500)
        optimizer.step()
    # Predicting o and r apart would be 0.25 off under the first x.
    torch.testing.assert_close(torch.stack([marginal(vae, 0), marginal(vae, 1)]), JOINT, atol=0.08, rtol=0)


def test_curves_count_tensors_that_are_written_again_as_they_count_new_ones():
    torch.manual_seed(0)
    again, anew = (Curves(seeds=2, lanes=3, steps=60, discount=0.5) for _ in range(2))
    window = Window(None, None, None, torch.empty(1, 4, 3), None, torch.empty(1, 4, 3, dtype=torch.bool))
    logs = together({"a": torch.empty(1), "b": torch.empty(1)})
    for before in range(0, 60, 12):
        rewards, ends, losses = torch.randn(2, 4, 3), torch.rand(2, 4, 3) < 0.3, torch.randn(2, 2)
        anew.add(window._replace(reward=rewards, done=ends), Logs(logs.names, losses), before)
        for n in range(2):
            window.reward[0], window.done[0], logs.table[0] = rewards[n], ends[n], losses[n]
            again.add(window, logs, before, n)
        if before == 24:
            again.load({key: value.copy() for key, value in again.state().items()})
        assert [again.curve(n, 60) for n in range(2)] == [anew.curve(n, 60) for n in range(2)]


def test_curves_by_hand():
    curves = Curves(seeds=1, lanes=2, steps=200, discount=0.5)  # a point every 2 steps: one for each time
    for before, reward, done, loss in (
        (0, [[1.0, 8], [2, 0]], [[0, 0], [1, 0]], 3.0),
        (4, [[0.0, 0], [4, 16]], [[0, 0], [1, 1]], 5.0),
    ):
        window = Window(None, None, None, torch.tensor([reward]), None, torch.tensor([done]).bool())
        curves.add(window, together({"loss": torch.tensor([loss])}), before)
    assert curves.curve(0, done=8) == {
        "step": [2, 4, 6, 8],
        "episodes": [0, 1, 0, 2],
        "return": [None, 3, 3, (4 + 24) / 2],
        "discounted_return": [None, 2, 2, (2 + 10) / 2],
        "episode_length": [None, 2, 2, 3],
        "loss": [3, 3, 5, 5],
    }
