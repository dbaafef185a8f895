"""A job's progress: a bar on a terminal, and plain lines anywhere else."""

import statistics
import sys
import time
from collections.abc import Sequence
from typing import Any

from tqdm import tqdm

LINE_SECONDS = 15
_RATE = "{n_fmt}/{total_fmt} steps, {rate_fmt}, {remaining} left{postfix}"


class Progress:
    def __init__(self, title: str, seeds: Sequence[int], steps: int, terminal: bool) -> None:
        self.title, self.goal, self.total = title, steps, len(seeds) * steps
        self.steps = dict.fromkeys(seeds, 0)
        self.returns: dict[int, float] = {}
        self.failed: set[int] = set()
        self.notices: set[str] = set()
        self.trained = 0  # by this command, which is what the rate counts
        self.began = self.printed = time.monotonic()
        self.elapsed = 0.0
        self.terminal = terminal
        self.bar = tqdm(
            bar_format="{desc}", desc=f"{title}: starting", disable=not self.terminal, dynamic_ncols=True
        )

    def show(self, message: dict[str, Any]) -> None:
        """Takes one of a worker's messages."""
        if "notice" in message:
            if message["notice"] not in self.notices:
                self.notices.add(message["notice"])
                tqdm.write(f"crax: {message['notice']}", file=sys.stderr)
            return
        self.failed.update(message.get("failed", ()))
        reached = min(message["steps"], self.goal)  # the last window may overshoot
        for seed in message["seeds"]:
            self.trained += (reached - self.steps[seed]) * message.get("trained", False)
            self.steps[seed] = reached
            if message.get("latest") is not None:
                self.returns[seed] = message["latest"]
        if not self.trained:
            self.began = time.monotonic()
        elif message.get("trained"):
            self.elapsed = time.monotonic() - self.began
        if self.terminal and self.trained:
            self.bar.set_description_str(self._line("{l_bar}{bar}| " + _RATE))
        elif self.trained and time.monotonic() - self.printed > LINE_SECONDS and not self._complete():
            self._print()

    def close(self) -> None:
        self.bar.close()
        if self.trained and not self.terminal:
            self._print()

    def _complete(self) -> bool:
        """Then `close` prints the line."""
        return round(100 * sum(self.steps.values()) / self.total) == 100

    def _print(self) -> None:
        self.printed = time.monotonic()
        print(self._line("{desc}: {percentage:.0f}%, " + _RATE), file=sys.stderr, flush=True)

    def _line(self, layout: str) -> str:
        done = sum(self.steps.values())
        notes = [f"return {statistics.fmean(self.returns.values()):.3g}"] if self.returns else []
        notes += [f"{len(self.failed)} of {len(self.steps)} seeds failed"] * bool(self.failed)
        return tqdm.format_meter(
            done,
            self.total,
            self.elapsed,
            initial=done - self.trained,
            ncols=self.bar.format_dict["ncols"] if self.terminal else None,
            prefix=self.title,
            unit="",
            unit_scale=True,
            bar_format=layout,
            postfix=", ".join(notes) or None,
        )
