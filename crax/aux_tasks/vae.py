"""The paper's task: predict Pr(o, r | h, a) with a conditional VAE."""

import torch
from torch import Generator, Tensor, nn

from crax.aux_tasks.base import AuxTask
from crax.aux_tasks.likelihood import OutcomeLikelihood, Target
from crax.envs.base import Spec
from crax.envs.window import Window
from crax.metrics.logs import Losses
from crax.networks import MLP, Size
from crax.ops.gaussian import draw_and_kl
from crax.ops.random import normal
from crax.population import Population, per_seed_mean


class VAE(AuxTask):
    """p(z, o, r; x, a) = N(z; 0, I) p(o, r; x, a, z), with a Gaussian inference model q(z; x, a, o, r)."""

    def __init__(self, population: Population, spec: Spec, x: Size, width: int, latent: int) -> None:
        super().__init__()
        self.latent = latent
        self.likelihood = OutcomeLikelihood(population, spec)
        z, action = Size(latent, latent), spec.action_size
        self.inference = MLP(population, [x, self.likelihood.size], width, 2 * latent, gain=0.1)
        self.generative = MLP(population, [x, z, action], width, self.likelihood.n_outputs, gain=1.0)
        self.stream = nn.Buffer(population.stream("latent"))

    def forward(self, x: Tensor, window: Window) -> Losses:
        """−ELBO = E_q[−log p(o, r; x, a, z)] + KL(q ‖ N(0, I)), from one reparameterised z."""
        target = self.likelihood.target(window)
        noise = normal(self.stream, *x.shape[1:-1], self.latent)
        z, kl = draw_and_kl(self.inference(x, target.token), noise)
        reconstruction = -per_seed_mean(self._decode(x, z, window, target))
        return {"aux_loss": reconstruction + kl, "reconstruction": reconstruction, "kl": kl}

    def log_likelihood(self, x: Tensor, window: Window, generator: Generator) -> Tensor | None:
        """Importance sampling with one z from q and one from the prior, which bounds each weight by 2."""
        if self.likelihood.n_reals:  # a density, which has no KL from a finite distribution
            return None
        target, terms = self.likelihood.target(window), []
        mean, log_variance = (q.contiguous() for q in self.inference(x, target.token).chunk(2, dim=-1))
        std = (log_variance / 2).exp()
        noise, other = torch.randn(2, *x.shape[1:-1], self.latent, generator=generator).to(x.device)
        for z in (mean + std * noise, other.expand_as(mean).contiguous()):
            log_q_over_prior = (z.square() - ((z - mean) / std).square() - log_variance).sum(-1) / 2
            log_mixture_over_prior = _log_add(log_q_over_prior, torch.zeros_like(log_q_over_prior))
            terms.append(self._decode(x, z, window, target) - log_mixture_over_prior)
        return _log_add(*terms)

    def _decode(self, x: Tensor, z: Tensor, window: Window, target: Target) -> Tensor:
        """log p(o, r; x, a, z): [seeds, time, lanes]"""
        return self.likelihood.log_prob(self.generative(x, z, window.one_hot_action), target)


def _log_add(a: Tensor, b: Tensor) -> Tensor:
    # torch.logaddexp rounds differently in a tensor's tail, which would tie a seed to its neighbours.
    return a.maximum(b) + (1 + (-(a - b).abs()).exp()).log()
