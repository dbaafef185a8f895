"""Prediction several steps ahead, given the actions. It asks of φ(h) what no single step would."""

from dataclasses import replace

import torch
from torch import Tensor

from crax.aux_tasks.direct import Direct
from crax.envs.base import Spec
from crax.envs.window import Window
from crax.metrics.logs import Losses
from crax.networks import MLP, Size
from crax.population import Population, per_seed_mean
from crax.population.tensors import map_tensors
from crax.representations.gru import GRU


class MultiStep(Direct):
    """A GRU starts from x = φ(h), reads the next actions and no observation, and predicts each outcome."""

    def __init__(
        self, population: Population, spec: Spec, x: Size, width: int, horizon: int, stride: int, **keys: int
    ) -> None:
        super().__init__(population, spec, x, width, **keys)
        self.horizon, self.stride = horizon, stride
        blind = replace(spec, categories=(), n_reals=0, masked=False, picture=None)
        self.model = GRU(population, blind, x.width, keep_bias=3.0)
        self.head = MLP(population, [x, spec.action_size], width, self.likelihood.n_outputs, gain=1.0)

    def forward(self, x: Tensor, window: Window) -> Losses:
        """−log p(o_t, r_t; x_t, a_t), and the mean over k of −log p(o_{t+k}, r_{t+k}; x_t, a_t … a_{t+k})."""
        target, length = self.likelihood.target(window), x.shape[1]
        one_step = -per_seed_mean(self._log_p(x, window, target))

        # Each start in the window becomes a lane of its own: [seeds, horizon, starts · lanes, ...].
        offsets, starts = (
            torch.arange(0, *span, device=x.device)
            for span in ([min(self.horizon, length)], [length, self.stride])
        )
        times = offsets[:, None] + starts

        def ahead(part: Tensor) -> Tensor:
            chosen = part.index_select(1, times.clamp(max=length - 1).flatten())
            return chosen.unflatten(1, times.shape).flatten(2, 3)

        actions, target, done = map_tensors(ahead, (window.one_hot_action, target, window.done))
        in_window = (times < length).repeat_interleave(x.shape[2], dim=1)
        counts = (done.cumsum(1) == done) & in_window  # up to the episode's last step
        first = x.index_select(1, starts).flatten(1, 2)
        states = self.model.unroll((first,), actions, torch.zeros_like(done))
        log_p = self.likelihood.log_prob(self.head(states, actions), target)
        several_steps = -per_seed_mean(log_p * counts) / per_seed_mean(counts.float())
        return {
            "aux_loss": one_step + several_steps,
            "one_step_loss": one_step,
            "multi_step_loss": several_steps,
        }
