"""Files that only save time. One that is missing, damaged or cannot be written is made again."""

import hashlib
from contextlib import suppress
from pathlib import Path

from crax.errors import CraxError
from crax.system.files import replacing

_CHECKSUM = hashlib.sha256().digest_size


def recall(file: Path) -> bytes | None:
    try:
        stored = file.read_bytes()
    except OSError:
        return None
    checksum, content = stored[:_CHECKSUM], stored[_CHECKSUM:]
    return content if checksum == hashlib.sha256(content).digest() else None


def keep(file: Path, content: bytes) -> None:
    try_to_write(file, hashlib.sha256(content).digest() + content)


def try_to_write(file: Path, content: bytes) -> None:
    with suppress(OSError, CraxError):
        file.parent.mkdir(parents=True, exist_ok=True)
        with replacing(file) as draft:
            draft.write(content)
