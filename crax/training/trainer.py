"""The training loop. It knows nothing of files, plots or which method it trains."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from crax.envs.window import Window
from crax.learners.base import ActorCritic
from crax.metrics.logs import Logs, Losses, together
from crax.ops.call_replay import CallReplay
from crax.ops.sums import window_sum
from crax.schedules import Schedule
from crax.topologies import Topology
from crax.training.novelty import Novelty
from crax.training.optimizers import Adam
from crax.training.replay import Replay
from crax.training.rollout import Rollout
from crax.training.time_outs import TimeOuts

MakeOptimizer = Callable[[list[nn.Parameter]], Adam]
SHORT_RUN = 64  # updates, which take less time than it does to record one


class Trainer(nn.Module):
    """Trains a population. Its `state_dict` is all that it needs to go on."""

    def __init__(
        self,
        topology: Topology,
        learner: ActorCritic,
        rollout: Rollout,
        rl_optimizer: MakeOptimizer,
        aux_optimizer: MakeOptimizer,
        replay: Replay | None,
        steps: int,
    ) -> None:
        super().__init__()
        self.topology, self.learner, self.rollout, self.replay = topology, learner, rollout, replay
        aux = [weight for weight in topology.aux_parameters() if weight.requires_grad]
        rl = [weight for weight in self.parameters() if weight.requires_grad and weight not in set(aux)]
        self.weights = rl + aux
        self.optimizers: Any = nn.ModuleList(
            [rl_optimizer(rl), aux_optimizer(aux)] if aux else [rl_optimizer(rl)]
        )
        self.novelty = Novelty(learner.population, learner.spec) if learner.bonus_weight else None
        self.time_outs = TimeOuts(learner.population) if learner.reheating else None
        self.batch = rollout.window.reward[0].numel()
        self.total_updates = -(-steps // self.batch)
        self.updates = nn.Buffer(torch.zeros_like(rollout.stream))  # [seeds], all alike
        # A GPU replays from the first update, as a plain one would round differently after resuming.
        wait = int(self.updates.is_cpu) if self.total_updates > SHORT_RUN else SHORT_RUN
        if replay is not None:  # until it holds a whole segment, updates differ
            wait = max(wait, -(-replay.length // replay.window))
        self._update_quickly = CallReplay(self._update, self.updates.device, wait, fuse=True)

    @property
    def extendable(self) -> bool:
        """Whether it would have come the same way with more steps ahead of it."""
        vouched = all(vars(type(part)).get("ignores_progress") for part in (self.learner, *self.optimizers))
        return vouched and not any(part.spans_run for part in self.modules() if isinstance(part, Schedule))

    @property
    def runs_only_kernels(self) -> bool:
        """Whether an update is replayed with no call of torch, or of any other Python."""
        return self._update_quickly.is_native

    @property
    def refusal(self) -> str | None:
        """Why its update is not replayed, once that has been tried."""
        return self._update_quickly.refusal

    def seal(self) -> None:
        """Promises that no code, setting or weight of this trainer will be replaced."""
        self._update_quickly.sealed = True

    def update(self) -> tuple[Window, Logs]:
        """Acts for a window and learns from it. The next update may write over the window and the logs."""
        return self._update_quickly()

    def _update(self) -> tuple[Window, Logs]:
        progress = self.updates[0].double() / self.total_updates
        window = self.rollout.collect()
        with_memory = window._replace(memory=self.rollout.before[-1])
        explored = window._replace(
            novelty=self.novelty(window) if self.novelty else (),
            time_outs=self.time_outs(window) if self.time_outs else (),
        )
        for n, objective in enumerate(self.learner.objectives(explored, self.rollout.next_values, progress)):
            features = self.rollout.features(weights_changed=n > 0)
            with self.rollout.passes.offered(is_current=n == 0):
                rl_loss, rl_logs = objective(self.topology.for_rl(features))
            aux_loss, aux_logs = self.topology.aux_loss(features[-1], with_memory)
            norms = self.descend(rl_loss + aux_loss, progress)
        self.rollout.advance_traces()
        if self.replay is not None:
            self.learn_from_replay(self.replay, window, progress)
        self.updates.add_(1)
        return window, together(rl_logs, aux_logs, norms)

    def learn_from_replay(self, replay: Replay, window: Window, progress: Tensor) -> None:
        """Stores the window, and takes auxiliary steps on past segments."""
        replay.add(window, self.updates[0])
        encoder = self.topology.encoders[-1]
        for past, found in replay.batches(self.updates[0]):
            past = past._replace(memory=encoder.blank(replay.segments))
            features = encoder.unroll(past.memory, past.token, past.first)
            self.descend(found * self.topology.aux_loss(features, past)[0], progress)

    def descend(self, loss: Tensor, progress: Tensor) -> Losses:
        """One step on a loss [seeds]. No weight serves two seeds, so the sum's gradient is each one's own."""
        # Were it given the loss's own gradient, autograd would import SymPy, which delays every start.
        found = torch.autograd.grad(window_sum(loss[None, None]), self.weights, allow_unused=True)
        gradients = dict(zip(self.weights, found, strict=True))
        names = ("grad_norm", "aux_grad_norm")
        return {
            name: optimizer.step(gradients, progress, self.learner.heat)
            for name, optimizer in zip(names, self.optimizers, strict=False)
        }
