"""CPU nanoseconds for one step of one lane, as training replays it, under random legal actions.

python experiments/simulator_speed.py
"""

import time

import torch

from crax.config.build import build
from crax.config.compose import compose
from crax.config.job import make_job
from crax.ops.call_replay import CallReplay
from crax.population.tensors import map_tensors

PROBLEMS = ["heaven_hell", "shopping", "rock_sample", "pobax_t_maze", "pobax_rock_sample", "pobax_battleship"]
STEPS, REPEATS = 128, 30


def nanoseconds(problem: str, seeds: int) -> float:
    rollout = build(make_job(compose([f"env={problem}"])).config, range(seeds)).rollout
    env, out = rollout.env, rollout._steps[0][-1]
    spec, actions = env.spec, []
    map_tensors(torch.Tensor.copy_, out.token, env.reset())
    start = {key: value.clone() for key, value in env.state_dict().items()}
    for _ in range(STEPS):
        scores = torch.rand(*out.done.shape, spec.n_actions)
        actions.append(
            (scores + out.token.value[..., -spec.n_actions :] if spec.masked else scores).argmax(-1)
        )
        env.step(actions[-1], out)
    steps = tuple((action, out) for action in actions)
    play = CallReplay(lambda: [env.step(*step) for step in steps], torch.device("cpu"))
    times = []
    for _ in range(REPEATS):
        env.load_state_dict(start)
        began = time.process_time_ns()
        play()
        times.append(time.process_time_ns() - began)
    return min(times) / STEPS / out.done.numel()


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("| `env=` | 1 seed | 40 seeds |\n| --- | --- | --- |")
    for problem in PROBLEMS:
        print(f"| `{problem}` | {nanoseconds(problem, 1):.0f} | {nanoseconds(problem, 40):.0f} |")
