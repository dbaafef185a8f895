"""The paper's task: predict Pr(o, r | h, a) with a conditional VAE."""

import torch
from torch import Tensor, nn

from crax.aux_tasks.base import AuxTask, Losses
from crax.aux_tasks.likelihood import OutcomeLikelihood
from crax.envs.base import Spec
from crax.networks import MLP, Size
from crax.ops.gaussian import draw_and_kl
from crax.ops.random import normal
from crax.ops.sparse import Sparse
from crax.population import Population, per_seed_mean
from crax.window import Window


class VAE(AuxTask):
    """p(z, o, r; x, a) = N(z; 0, I) p(o, r; x, a, z), with a Gaussian inference model q(z; x, a, o, r)."""

    def __init__(self, population: Population, spec: Spec, x: Size, width: int, latent: int) -> None:
        super().__init__()
        self.latent = latent
        self.likelihood = OutcomeLikelihood(population, spec)
        z, action = Size(latent, latent), Size(spec.n_actions, 1)
        self.inference = MLP(population, [x, self.likelihood.size], width, 2 * latent, gain=0.1)
        self.generative = MLP(population, [x, z, action], width, self.likelihood.n_outputs, gain=1.0)
        self.stream = nn.Buffer(population.stream("latent"))

    def forward(self, x: Tensor, window: Window) -> Losses:
        """−ELBO = E_q[−log p(o, r; x, a, z)] + KL(q ‖ N(0, I)), from one reparameterised z."""
        target, action = self.likelihood.target(window), window.action
        noise = normal(self.stream, *x.shape[1:-1], self.latent)
        z, kl = draw_and_kl(self.inference(x, target.token), noise)
        outputs = self.generative(x, z, Sparse(action, torch.ones_like(action, dtype=x.dtype)))
        reconstruction = -per_seed_mean(self.likelihood.log_prob(outputs, target))
        return {"aux_loss": reconstruction + kl, "reconstruction": reconstruction, "kl": kl}
