"""Locks between commands, on one machine or on several that share a folder."""

from pathlib import Path

from filelock import BaseFileLock, FileLock


def lock(path: Path) -> BaseFileLock:
    """It is released when its process dies, however that happens."""
    return FileLock(path, thread_local=False)
