"""The paper's prediction with no latent, so o and r are independent given x and a."""

from torch import Generator, Tensor

from crax.aux_tasks.base import AuxTask
from crax.aux_tasks.likelihood import OutcomeLikelihood, Target
from crax.envs.base import Spec
from crax.envs.window import Window
from crax.metrics.logs import Losses
from crax.networks import MLP, Size
from crax.population import Population, per_seed_mean


class Direct(AuxTask):
    def __init__(self, population: Population, spec: Spec, x: Size, width: int) -> None:
        super().__init__()
        self.likelihood = OutcomeLikelihood(population, spec)
        self.network = MLP(population, [x, spec.action_size], width, self.likelihood.n_outputs, gain=1.0)

    def forward(self, x: Tensor, window: Window) -> Losses:
        """−log p(o, r; x, a)"""
        return {"aux_loss": -per_seed_mean(self._log_p(x, window, self.likelihood.target(window)))}

    def log_likelihood(self, x: Tensor, window: Window, generator: Generator) -> Tensor | None:
        return None if self.likelihood.n_reals else self._log_p(x, window, self.likelihood.target(window))

    def _log_p(self, x: Tensor, window: Window, target: Target) -> Tensor:
        return self.likelihood.log_prob(self.network(x, window.one_hot_action), target)
