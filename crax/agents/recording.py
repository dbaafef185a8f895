"""An episode as a GIF."""

from collections.abc import Callable, Generator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from PIL import Image

from crax.envs.gym.problem import GymProblem
from crax.errors import require
from crax.system.files import replacing

FPS, MOST_FPS = 10, 50  # where the environment names no rate; and beyond which browsers slow a GIF down


@contextmanager
def rendering(problem: Any) -> Generator[gymnasium.Env]:
    """A copy of the problem that draws itself."""
    require(
        isinstance(problem, GymProblem) and problem.renders,
        f"{problem.name} cannot be recorded. That needs a Gymnasium environment that renders rgb_array",
    )
    with problem.blamed():
        env = problem.make(render_mode="rgb_array")
    with env:
        yield env


def record(env: gymnasium.Env, act: Callable[[Any], Any], path: Path, seed: int, max_steps: int) -> float:
    """A frame for the reset and for each step. Returns the episode's return."""
    require(path.suffix.lower() == ".gif", f"{path} must end in .gif")
    observation, _ = env.reset(seed=seed)
    frames, total = [_frame(env)], 0.0
    for _ in range(max_steps):
        observation, reward, terminated, truncated, _ = env.step(act(observation))
        frames.append(_frame(env))
        total += float(reward)
        if terminated or truncated:
            break
    fps = min(env.metadata.get("render_fps") or FPS, MOST_FPS)
    with replacing(path.expanduser()) as file:
        frames[0].save(file, "GIF", save_all=True, append_images=frames[1:], duration=1000 / fps, loop=0)
    return total


def _frame(env: gymnasium.Env) -> Image.Image:
    """With a palette, it takes a quarter of the memory."""
    pixels = np.asarray(env.render())
    require(pixels.ndim >= 2, "the environment's render() returned no picture")
    return Image.fromarray(pixels.astype(np.uint8)).convert("RGB").quantize(method=Image.Quantize.FASTOCTREE)
