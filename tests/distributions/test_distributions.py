"""Each distribution against torch.distributions, and against its own samples."""

import math

import pytest
import torch
from scipy import stats
from torch import distributions

from crax.distributions import distribution_for
from crax.envs.base import Spec
from crax.ops.masks import ILLEGAL, LEAST_LOG_PROB, log_barrier
from crax.ops.sparse import Sparse
from crax.population import Population

SIZES = (3, 1, 19)
LANES = 20_000


def made(n_actions, **keys):
    torch.manual_seed(0)
    return distribution_for(Spec(n_actions, (), 1, None, 0.9, **keys))


def drawn(distribution, outputs):
    population = Population([5], LANES)
    action = distribution.blank(population)
    distribution.sample(outputs.expand(1, LANES, -1).contiguous(), population.stream("actions"), action)
    return action[0]


def test_independent_parts_with_a_mask(backend):
    distribution = made(sum(SIZES), action_parts=SIZES, masked=True)
    logits, legal = 3 * torch.randn(1, 1, 23), torch.rand(1, 1, 23) < 0.6
    legal[..., [0, 3, 5]], legal[..., 22], logits[..., 22] = True, False, 50
    outputs = distribution.restrict(logits, Sparse(None, torch.cat([torch.zeros(1, 1, 4), legal], -1)))
    parts = [
        distributions.Categorical(logits=own) for own in logits.where(legal, -torch.inf).split(SIZES, -1)
    ]

    actions = drawn(distribution, outputs)
    for part, own, size in zip(parts, actions.T, SIZES, strict=True):
        share = own.bincount(minlength=size) / LANES
        torch.testing.assert_close(share, part.probs[0, 0], atol=0.015, rtol=0)
        assert not share[part.probs[0, 0] == 0].any()
    taken = Sparse((actions[:50] + torch.tensor([0, 3, 4]))[None, None], None)
    log_pi, entropy = distribution.log_prob_and_entropy(outputs.expand(1, 1, 50, -1).contiguous(), taken)
    torch.testing.assert_close(
        log_pi[0], sum(part.log_prob(own[:50]) for part, own in zip(parts, actions.T, strict=True))
    )
    torch.testing.assert_close(entropy[0, :, :1], sum(part.entropy() for part in parts))

    mode = distribution.blank(Population([0], 1))
    distribution.mode(outputs, mode)
    assert mode.flatten().tolist() == [part.mode.item() for part in parts]


def test_the_barrier_and_its_gradient_by_brute_force(backend):
    torch.manual_seed(1)
    free, legal = (6 * torch.randn(2, 5, 7, 23)).requires_grad_(), torch.rand(2, 5, 7, 23) < 0.7
    legal[..., [0, 3, 5]], legal[..., 9] = True, False
    barrier, most_entropy, chances = log_barrier(free.masked_fill(~legal, ILLEGAL), SIZES)

    true, most, seen = [0, 0], [0, 0], [[[] for _ in range(23)] for _ in range(2)]
    for s, t, i in torch.cartesian_prod(*map(torch.arange, (2, 5, 7))).tolist():
        for classes in torch.arange(23).split(SIZES):
            own = classes[legal[s, t, i, classes]]
            log_p = free[s, t, i, own].log_softmax(0)
            true[s] = true[s] - log_p.clamp(min=LEAST_LOG_PROB).mean() / 35
            most[s] += math.log(len(own)) / 35
            for j, p in zip(own.tolist(), log_p.exp().tolist(), strict=True):
                seen[s][j].append(p)
    torch.testing.assert_close(barrier, torch.stack(true))
    torch.testing.assert_close(most_entropy, torch.tensor(most))
    torch.testing.assert_close(
        chances, torch.tensor([[sum(p) / len(p) if p else 1 for p in own] for own in seen])
    )
    torch.testing.assert_close(
        *(torch.autograd.grad(own[0] + 3 * own[1], free)[0] for own in (barrier, true))
    )


@pytest.mark.parametrize("outputs", [[0, 0], [0.4, -1.5], [-30, -0.7], [30, -30], [0.2, 30]])
def test_a_truncated_normal(outputs):
    distribution, outputs = made(1, continuous=True), torch.tensor(outputs).float()
    mean, log_std = (own.item() for own in distribution.parameters(outputs))
    std = math.exp(log_std)
    true = stats.truncnorm((-1 - mean) / std, (1 - mean) / std, mean, std)
    actions = drawn(distribution, outputs)
    assert actions.abs().max() <= 1 and stats.kstest(actions[:, 0], true.cdf).pvalue > 0.001

    log_pi, entropy = distribution.log_prob_and_entropy(outputs.expand(50, 2), Sparse(None, actions[:50]))
    normal = distributions.Normal(torch.tensor(mean), torch.tensor(std))
    inside = normal.cdf(torch.tensor(1)) - normal.cdf(torch.tensor(-1))
    torch.testing.assert_close(log_pi, normal.log_prob(actions[:50, 0]) - inside.log())
    assert entropy[0].item() == pytest.approx(true.entropy(), abs=1e-5)
    assert -1e-3 <= distribution.spread(outputs[None, None], entropy[:1]).relative_entropy <= 1
