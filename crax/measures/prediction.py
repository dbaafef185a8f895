"""The KL from the exact Pr(o, r | h, a) to a predictor's marginal."""

from collections.abc import Iterator
from itertools import count

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from crax.aux_tasks.base import AuxTask
from crax.envs.pomdp import Ints
from crax.envs.window import Window
from crax.measures.beliefs import Outcomes
from crax.measures.histories import Histories
from crax.ops.sparse import Sparse
from crax.population.tensors import map_tensors

PAIRS, MOST_OUTCOMES = 256, 2048
TELLING = 0.1  # the total variation by which the past must change a prediction
DRAWS, MOST_DRAWS = 2, 64  # at once, and in all
TOLERANCE, RELATIVE_TOLERANCE = 0.005, 0.05  # the estimate's error, in nats or as a share of it


class PredictionSet:
    """Histories with an action each. In half of them the outcome depends on more than the situation."""

    def __init__(self, histories: Histories, first_observation: int) -> None:
        self.outcomes, random = Outcomes(histories.model), np.random.RandomState(2)
        history = random.permutation(len(histories.kind))
        action = random.randint(histories.model.n_actions, size=len(history))
        exact = self.outcomes.given(histories.beliefs[history], action)

        _, case = np.unique(
            histories.situation[history] * histories.model.n_actions + action, return_inverse=True
        )
        averaging = csr_array((1 / np.bincount(case)[case], (case, np.arange(len(case)))))
        telling = abs(exact - (averaging @ exact)[case]).sum(1) / 2 > TELLING
        order = np.argsort(np.where(telling, telling.cumsum(), (~telling).cumsum()), kind="stable")
        sizes = np.diff(exact.indptr)[order].cumsum()
        asked = order[: min(PAIRS, max(1, np.searchsorted(sizes, MOST_OUTCOMES)))]

        answers = exact[asked].tocoo()  # an entry for each question and outcome that can follow
        self.history: Ints = history[asked][answers.row]
        self.chance, self.weight = answers.data, answers.data / len(asked)
        self.window = window_of(self.outcomes, answers.col, first_observation)

    def kl(self, task: AuxTask, x: Tensor) -> list[dict[str, float]]:
        """For each seed, given x = φ(h) for `history`: [seeds, entries, width]. Empty if the task cannot say.

        A seed's estimate stands as soon as its error is within the tolerance, whatever the others need.
        """
        found: list[dict[str, float]] = [{} for _ in x]
        for draws in likelihoods(task, x, self.window):
            for seed, own in enumerate(draws):
                if not found[seed]:
                    kl, error = self.estimate(own)
                    if len(own) >= MOST_DRAWS or not error > max(TOLERANCE, RELATIVE_TOLERANCE * kl):
                        found[seed] = {"predictor_kl": kl, "predictor_kl_error": error}
            if all(found):
                break
        return found

    def estimate(self, draws: np.ndarray) -> tuple[float, float]:
        """From the logs of unbiased estimates of each entry's probability: [draws, entries].

        The log of their mean is too low by half its squared relative error, which is taken off. The
        error is that correction plus two standard errors.
        """
        with np.errstate(all="ignore"):  # a diverged predictor gives NaN
            top = draws.max(0)
            scaled = np.exp(draws - top)
            mean = scaled.mean(0)
            variance = scaled.var(0, ddof=1) / len(draws) / mean**2
            bias = (self.weight * variance).sum() / 2
            kl = (self.weight * (np.log(self.chance / mean) - top)).sum() - bias
            return float(kl), float(bias + 2 * np.sqrt((self.weight**2 * variance).sum()))


def likelihoods(task: AuxTask, x: Tensor, window: Window) -> Iterator[np.ndarray]:
    """Ever more of the task's estimates, [seeds, draws, entries], on a stream that is the same for all."""
    generator, parts = torch.Generator().manual_seed(0), list[np.ndarray]()
    shape = len(x), DRAWS, x.shape[1]
    x = x[:, None].expand(*shape, -1).contiguous()
    window = map_tensors(lambda own: own.to(x.device).expand(*shape, *own.shape[1:]).contiguous(), window)
    for number in count(1):
        with torch.no_grad():
            drawn = task.log_likelihood(x, window, generator)
        if drawn is None:
            return
        parts.append(drawn.cpu().numpy().astype(float))
        if number > 1 and number.bit_count() == 1:  # each time that the draws have doubled
            yield np.concatenate(parts, axis=1)


def window_of(outcomes: Outcomes, columns: Ints, first_observation: int) -> Window:
    """These outcomes, as steps to predict. Each field is [entries, ...]."""
    index = np.stack([outcomes.action[columns], first_observation + outcomes.observation[columns]], axis=1)
    outcome = Sparse(torch.tensor(index), torch.ones(index.shape))
    no = torch.zeros(len(index), dtype=torch.bool)
    return Window(outcome, no, outcome, torch.tensor(outcomes.reward[columns]).float(), no, no)
