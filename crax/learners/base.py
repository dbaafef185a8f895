"""What actor-critic learners share: their networks, advantages, scales and ways to explore."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from crax.distributions import distribution_for
from crax.distributions.base import Spread
from crax.envs.base import Spec
from crax.envs.window import Window
from crax.learners.critic import Critic
from crax.learners.losses import advantages
from crax.learners.scales import TINY, RunningRMS, TypicalGain, TypicalReward
from crax.metrics.logs import Losses
from crax.networks import MLP, ActorOutput, Size
from crax.ops.elementary import sqrt
from crax.population import PerSeed, Population, per_seed_mean
from crax.representations.base import Features
from crax.schedules import Annealing, Cooling, Geometric, Schedule

# The least scale of values and advantages, in units of reward, so noise is not magnified.
FLOOR = 0.01
# The least heat, and the least share of the bonus, when every episode times out. More bonus would keep an
# agent from ending its episodes at all.
REHEAT, REHEAT_BONUS = 0.8, 0.3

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
        barrier_weight: PerSeed = 0.5,
        final_barrier_weight: PerSeed = 0.004,
        bonus_weight: float = 2.5,
        cooling_steps: PerSeed | None = 200_000,
        reheating: bool = True,
        robust_scales: bool = True,
        max_discount: float = 0.99,
        eligibility_traces: bool = True,
        critic_clock: bool = True,
        final_heat: float | None = None,
        optimism: float = 0.0,
        make_critic: Callable[..., Critic] = Critic,
    ) -> None:
        """conf/learner/shared/actor_critic.yaml says what each setting means."""
        super().__init__()
        self.population, self.spec, self.discount = population, spec, min(spec.discount, max_discount)
        self.barrier_weight, self.final_barrier_weight = (
            population.tensor(weight, torch.float32) for weight in (barrier_weight, final_barrier_weight)
        )
        self.has_barrier, self.bonus_weight = (
            bool(np.any(barrier_weight) or np.any(final_barrier_weight)),
            bonus_weight,
        )
        self.eligibility_traces = eligibility_traces
        self.annealing = Annealing(final_heat) if final_heat else None
        self.cooling = Cooling(population, cooling_steps) if cooling_steps and not final_heat else None
        self.reheating = reheating and self.cooling is not None
        self.optimism, self.max_discount = optimism, max_discount
        self.heat, self.bonus_share = population.zeros() + 1, population.zeros() + 1  # for the last window
        self.gae_lambda = population.tensor(gae_lambda, torch.float32).view(-1, 1, 1)
        self.value_weight = population.tensor(value_weight, torch.float32)
        self.entropy_weight: Schedule = Geometric(
            entropy_weight, final_entropy_weight, entropy_decay_share, population.device
        )
        self.distribution = distribution_for(spec)
        self.actor: nn.Module = MLP(population, sizes, width, self.distribution.n_outputs, 0.01, ActorOutput)
        self.critic = make_critic(population, spec, sizes, width, critic_clock)
        self.largest_reward = nn.Buffer(population.zeros() + TINY)  # seen so far
        self.typical_reward = TypicalReward(population, normalisation_rate) if robust_scales else None
        self.typical_gain = TypicalGain(population, normalisation_rate) if robust_scales else None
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
        return self.critic(*features, *filter(None, [window.clock, window.state]))

    def rescale(self, window: Window) -> None:
        """Takes in a window's rewards. Call it before the critic sees that window."""
        self.largest_reward.clamp_(min=window.reward.abs().amax((1, 2)))
        unit = self.typical_reward(window.reward) if self.typical_reward else self.largest_reward
        self.unit = unit.clone()  # of reward, for this window
        self.critic.rescale(self.target_rms(FLOOR * unit).where(self.target_rms.weight > 0, unit))

    @torch.no_grad()
    def targets(self, value: Tensor, window: Window, next_values: NextValues, progress: Tensor) -> Targets:
        """From V(h) [seeds, time, lanes], once for each window. The bonus reaches nothing but these."""
        self.set_heat(window, progress)
        reward, discount = self.hoped_for(window.reward)
        if isinstance(window.novelty, Tensor):
            reward = (
                reward + (self.bonus_weight * self.bonus_share * self.unit).view(-1, 1, 1) * window.novelty
            )
        # Where episodes end only at a time limit, nothing else keeps values from feeding on themselves.
        most = (self.largest_reward + self.bonus_weight * self.unit).view(-1, 1, 1) / (1 - discount)
        following, ends = next_values(value, self.critic).clamp(-most, most), (window.terminal, window.done)
        advantage = advantages(reward, value, following, *ends, discount, self.gae_lambda)
        target = value + advantage
        advantage -= per_seed_mean(advantage).view(-1, 1, 1)
        self.target_rms.add(target)
        self.advantage_rms.add(advantage)
        # A typical reward can be nearly as large as the largest, and advantages are then far smaller.
        floor = FLOOR * self.unit * (0.1 if self.typical_gain else 1)
        if self.typical_gain:
            self.typical_gain.add_advantages(advantage, floor)
        return Targets(
            advantage, target, self.advantage_rms(floor), self.entropy_weight(progress).float() * self.unit
        )

    def hoped_for(self, reward: Tensor) -> tuple[Tensor, Tensor | float]:
        """The rewards [seeds, time, lanes] and the discount to learn with.

        Penalties and delays do not put off an optimist, so it finds what pays before it takes an exit.
        """
        if not self.optimism:
            return reward, self.discount
        share = (self.optimism * self.heat).clamp(max=1).view(-1, 1, 1)
        discount = self.discount + share * (self.max_discount - self.discount)
        return reward - share * reward.clamp(max=0), discount

    def set_heat(self, window: Window, progress: Tensor) -> None:
        """The bonus fades before the barrier, which can then undo the detours that the bonus paid for."""
        if schedule := self.annealing or self.cooling:
            heat = schedule(progress).float()
            share = heat * sqrt(heat)
            if self.cooling and isinstance(lost := window.time_outs, Tensor):
                urge = lost * self.cooling.youth().float()
                heat, share = heat.maximum(REHEAT * lost * urge), share.maximum(REHEAT_BONUS * urge)
            self.heat.copy_(heat)
            self.bonus_share.copy_(share)

    def barrier(
        self, policy: Policy, targets: Targets, window: Window, first: bool = True
    ) -> tuple[Tensor, Losses]:
        """The barrier's term of the loss, [seeds].

        The `first` call for a window also shows the policy to the cooling, and returns what to log.
        """
        outputs = policy.outputs if self.has_barrier else policy.outputs.detach()
        spread = self.distribution.spread(outputs, per_seed_mean(policy.entropy.detach()))
        weight = self.barrier_weight * self.heat + self.final_barrier_weight
        gain = self.typical_gain(torch.zeros_like(weight)) / targets.spread if self.typical_gain else 1
        if first and self.cooling:
            self.cooling.observe(spread.relative_entropy, window.reward[0].numel())
        logs = self._diagnostics(weight, spread, targets, window) if first else {}
        return weight * gain * spread.barrier, logs

    def _diagnostics(self, weight: Tensor, spread: Spread, targets: Targets, window: Window) -> Losses:
        """What tells why a seed does not learn."""
        centred = targets.target - per_seed_mean(targets.target).view(-1, 1, 1)
        unexplained = per_seed_mean(targets.advantage.square()) / per_seed_mean(centred.square())
        logs = {
            "explained_variance": (1 - unexplained.nan_to_num(nan=1)).clamp(min=-1),
            "entropy_weight": targets.temperature / self.unit,
            "barrier_weight": weight,
            "bonus_weight": self.bonus_weight * self.bonus_share,
            "relative_entropy": spread.relative_entropy,
            "rarest_action": spread.rarest_action,
            "reward_rate": per_seed_mean((window.reward != 0).float()),
        }
        return {name: own for name, own in logs.items() if own is not None}
