"""CPU microseconds that crax adds to a bare step of a Gymnasium environment, with 10 seeds and no agent.

python experiments/gym_overhead.py
"""

import time
from collections.abc import Callable

import torch

from crax.config.build import build
from crax.config.compose import compose
from crax.config.job import make_job
from crax.ops.call_replay import CallReplay

PROBLEMS = ["CartPole-v1", "Pendulum-v1", "popgym-RepeatPreviousEasy-v0", "popgym-CountRecallEasy-v0"]
SEEDS, REPEATS = 10, 15


def microseconds(id: str) -> tuple[float, float]:
    """For a bare step and for crax's, with the same actions. Both reset with a seed."""
    rollout = build(make_job(compose(["env=gymnasium", f"env.id={id}"])).config, range(SEEDS)).rollout
    env, window = rollout.env, rollout.collect()
    taken = window.one_hot_action.value if env.spec.continuous else window.action[..., 0]
    steps = tuple((taken[:, t].clone(), own[-1]) for t, own in enumerate(rollout._steps))
    copies = [env.problem.make() for _ in env.lanes]
    calls = [
        (copy, env.decode(action))
        for actions, _ in steps
        for copy, action in zip(copies, actions.flatten(0, 1).tolist(), strict=True)
    ]

    def bare() -> None:
        for n, (copy, action) in enumerate(calls):
            _, _, terminated, truncated, _ = copy.step(action)
            if terminated or truncated:
                copy.reset(seed=n)

    def timed(play: Callable[[], object]) -> float:
        began = time.process_time()
        play()
        return 1e6 * (time.process_time() - began) / len(calls)

    for n, copy in enumerate(copies):
        copy.reset(seed=n)
    ours = CallReplay(lambda: [env.step(*step) for step in steps], torch.device("cpu"))
    times = torch.tensor([[timed(bare), timed(ours)] for _ in range(REPEATS)])[2:].mean(0)
    return times[0].item(), times[1].item()


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("| `env.id=` | Bare | crax adds |\n| --- | ---: | ---: |")
    for id in PROBLEMS:
        alone, within = microseconds(id)
        print(f"| `{id}` | {alone:.1f} | {within - alone:.1f} |")
