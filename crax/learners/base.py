"""What actor-critic learners share: their networks, advantages, scales and entropy schedule."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from crax.distributions import distribution_for
from crax.envs.base import Spec
from crax.envs.window import Window
from crax.learners.critic import Critic, RunningRMS
from crax.learners.losses import advantages
from crax.metrics.logs import Losses
from crax.networks import MLP, Size
from crax.population import PerSeed, Population, per_seed_mean
from crax.representations.base import Features
from crax.schedules import Geometric, Schedule

# The least scale of values and advantages, in units of the largest |reward|, so noise is not magnified.
FLOOR = 0.01

NextValues = Callable[[Tensor, Critic], Tensor]
Objective = Callable[[Sequence[Features]], tuple[Tensor, Losses]]  # φ(h) → a loss [seeds], and what to log


class Policy(NamedTuple):
    """π(· | h_t) over a window, with gradients."""

    outputs: Tensor  # [seeds, time, lanes, n]: the logits, in which illegal actions are ruled out
    log_pi: Tensor  # [seeds, time, lanes], of the action that was taken
    entropy: Tensor  # [seeds, time, lanes]


class Targets(NamedTuple):
    advantage: Tensor  # [seeds, time, lanes], less its mean
    target: Tensor  # [seeds, time, lanes], for the value
    spread: Tensor  # [seeds], the advantages' running root mean square
    temperature: Tensor  # [seeds], the entropy's weight in units of reward


class ActorCritic(nn.Module):
    def __init__(
        self,
        population: Population,
        spec: Spec,
        sizes: Sequence[Size],
        width: int,
        gae_lambda: PerSeed,
        value_weight: PerSeed,
        entropy_weight: PerSeed,
        final_entropy_weight: PerSeed,
        normalisation_rate: float,
        entropy_decay_share: PerSeed = 1.0,
    ) -> None:
        super().__init__()
        self.population, self.spec = population, spec
        self.gae_lambda = population.tensor(gae_lambda, torch.float32).view(-1, 1, 1)
        self.value_weight = population.tensor(value_weight, torch.float32)
        self.entropy_weight: Schedule = Geometric(
            entropy_weight, final_entropy_weight, entropy_decay_share, population.device
        )
        self.distribution = distribution_for(spec)
        self.actor = MLP(population, sizes, width, self.distribution.n_outputs, gain=0.01)
        self.critic = Critic(population, spec, sizes, width)
        self.largest_reward = nn.Buffer(population.zeros() + 1e-12)  # seen so far
        self.target_rms = RunningRMS(population, normalisation_rate)
        self.advantage_rms = RunningRMS(population, normalisation_rate)

    def objectives(self, window: Window, next_values: NextValues, progress: Tensor) -> Iterator[Objective]:
        """One for each gradient step to take on the window."""
        raise NotImplementedError

    def policy(self, features: Sequence[Features], window: Window) -> Policy:
        outputs = self.distribution.restrict(self.actor(*features), window.token)
        return Policy(outputs, *self.distribution.log_prob_and_entropy(outputs, window.one_hot_action))

    def value(self, features: Sequence[Features], window: Window) -> Tensor:
        """[seeds, time, lanes]"""
        return self.critic(*features, *filter(None, [window.state]))

    @torch.no_grad()
    def diagnostics(self, policy: Policy, targets: Targets, window: Window) -> Losses:
        """What tells why a seed does not learn."""
        spread = self.distribution.spread(policy.outputs, per_seed_mean(policy.entropy))
        centred = targets.target - per_seed_mean(targets.target).view(-1, 1, 1)
        unexplained = per_seed_mean(targets.advantage.square()) / per_seed_mean(centred.square())
        logs = {
            "explained_variance": (1 - unexplained.nan_to_num(nan=1)).clamp(min=-1),
            "entropy_weight": targets.temperature / self.largest_reward,
            "relative_entropy": spread.relative_entropy,
            "rarest_action": spread.rarest_action,
            "reward_rate": per_seed_mean((window.reward != 0).float()),
        }
        return {name: value for name, value in logs.items() if value is not None}

    def rescale(self, window: Window) -> None:
        """Takes in a window's rewards. Call it before the critic sees that window."""
        unit = self.largest_reward
        unit.clamp_(min=window.reward.abs().amax((1, 2)))
        self.critic.rescale(self.target_rms(FLOOR * unit).where(self.target_rms.weight > 0, unit))

    @torch.no_grad()
    def targets(self, value: Tensor, window: Window, next_values: NextValues, progress: Tensor) -> Targets:
        """From V(h) [seeds, time, lanes], once for each window."""
        following, ends = next_values(value, self.critic), (window.terminal, window.done)
        advantage = advantages(window.reward, value, following, *ends, self.spec.discount, self.gae_lambda)
        target = value + advantage
        advantage -= per_seed_mean(advantage).view(-1, 1, 1)
        self.target_rms.add(target)
        self.advantage_rms.add(advantage)
        unit = self.largest_reward
        return Targets(
            advantage, target, self.advantage_rms(FLOOR * unit), self.entropy_weight(progress).float() * unit
        )
