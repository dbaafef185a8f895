"""Locks between commands, on one machine or on several that share a folder."""

import errno
import fcntl
import os
import sys
import time
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile

from filelock import BaseFileLock, FileLock, LeaseCompromise, SoftFileLease

LEASE_SECONDS = 60
_RENEWALS = 12  # of a lease within LEASE_SECONDS


def lock(path: Path) -> BaseFileLock:
    """It is released when its process dies, however that happens: at once, or when its lease runs out."""
    path = path.absolute()
    if _has_flock(path.parent):
        return FileLock(path, thread_local=False)
    return _Lease(
        f"{path}.lease",
        lease_duration=LEASE_SECONDS,
        heartbeat_interval=LEASE_SECONDS / _RENEWALS,
        on_compromise=_exit_on_loss,
        thread_local=False,
    )


@cache
def _has_flock(folder: Path) -> bool:
    """Lustre may not. filelock's own fallback is a marker that no other machine ever removes."""
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryFile(dir=folder) as probe:
        try:
            fcntl.flock(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                return False
            raise
    return True


class _Lease(SoftFileLease):
    """A marker that its holder keeps touching."""

    def _marker_unchanged_for(self, marker: os.stat_result) -> float:
        """filelock counts from a waiter's first look, so each attempt and each seed would start at 0."""
        return time.time() - marker.st_mtime


def _exit_on_loss(loss: LeaseCompromise) -> None:
    """After a long suspension, say. Saving would overwrite the work of the lock's new holder."""
    print(f"crax: stopping, as this process has lost its lock {loss.lock_file}", file=sys.stderr, flush=True)
    os._exit(1)
