"""A user's component. It lets tests see every update of a real command, and steer it."""

import json
import os
import time
from pathlib import Path

import torch

from crax.learners.a2c import A2C

QUICK_UPDATES = 3


class Watched(A2C):
    """Logs to ./updates. While ./slow exists, it crawls after its first few updates."""

    def __init__(self, population, *arguments, diverge=None, crash=False, noise=0.0, state=None, **keys):
        super().__init__(population, *arguments, **keys)
        self.seeds, self.diverge, self.crash, self.noise = population.seeds, diverge, crash, noise
        self.calls = 0
        if state == "table":
            self.table = torch.nn.Buffer(torch.zeros(2, 5))
        elif state == "counter":
            self.counter = torch.nn.Buffer(torch.tensor(0))
        elif state == "constant":
            self.table = torch.nn.Buffer(torch.zeros(2, 5), persistent=False)

    def loss(self, features, window, next_values, progress):
        with Path("updates").open("a") as log:
            log.write(
                json.dumps({"pid": os.getpid(), "seeds": self.seeds, "progress": progress.item()}) + "\n"
            )
        self.calls += 1
        deadline = time.monotonic() + 2
        while self.calls > QUICK_UPDATES and Path("slow").exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        if self.crash:
            raise RuntimeError(f"crash number {self.crash}")
        loss, logs = super().loss(features, window, next_values, progress)
        scale = [torch.nan if seed == self.diverge and progress > 0.3 else 1.0 for seed in self.seeds]
        return loss * (torch.tensor(scale) + self.noise * torch.rand(len(scale))), logs


class Chatty(A2C):
    def get_extra_state(self):
        return {"calls": 0}
