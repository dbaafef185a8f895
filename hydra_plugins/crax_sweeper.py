"""Hydra's grid sweep, with the seeds of each setting gathered into one job.

Hydra accepts a sweeper only from this namespace, and imports it in every Hydra program.
"""

from typing import Any

from hydra._internal.core_plugins import basic_sweeper


class BatchedSeeds(basic_sweeper.BasicSweeper):
    def setup(self, *, hydra_context: Any, task_function: Any, config: Any) -> None:
        """Makes no launcher yet, as its settings may refer to a job's."""
        self.hydra_context, self.config = hydra_context, config

    def sweep(self, arguments: list[str]) -> Any:
        from crax.cli.sweep import sweep

        return sweep(self, self._parse_config() + arguments)


class Tuner(BatchedSeeds):
    def sweep(self, arguments: list[str]) -> Any:
        from crax.cli.tune import tune

        return tune(self, self._parse_config() + arguments)
