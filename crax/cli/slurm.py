"""Follows jobs in Slurm's accounts."""

from submitit.slurm.slurm import SlurmInfoWatcher

_ENDED = (
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "TIMEOUT",
)


class Watcher(SlurmInfoWatcher):
    """submitit's own takes every state that it does not know for an end, such as SUSPENDED or CONFIGURING."""

    def is_done(self, job_id: str, mode: str = "standard") -> bool:
        return self.get_state(job_id, mode).upper().startswith(_ENDED)
