"""Keeps absolute paths out of records, which get shared. Only this user's cache knows where they led."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from crax.system.fingerprint import digest

_ABSOLUTE, _HIDDEN = re.compile(r"/.+/.+"), re.compile(r"<([0-9a-f]{16})>/(.+)")


def hide(config: Any) -> Any:
    """/home/me/maze.txt → <0123456789abcdef>/maze.txt, at any depth."""
    return _map(_ABSOLUTE, _hide, config)


def restore(config: Any) -> Any:
    """On another machine, a path becomes its last part, and so is sought in the working folder."""
    return _map(_HIDDEN, _restore, config)


def _hide(match: re.Match[str]) -> str:
    path = os.fsencode(match[0])
    with suppress(OSError):
        if not (note := _note(digest(path))).exists():
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_bytes(path)
    return f"<{digest(path)}>/{Path(match[0]).name}"


def _restore(match: re.Match[str]) -> str:
    note = _note(match[1])
    return os.fsdecode(note.read_bytes()) if note.exists() else match[2]


def _note(name: str) -> Path:
    return user_cache_path("crax") / "paths" / name


def _map(pattern: re.Pattern[str], change: Callable[[re.Match[str]], str], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _map(pattern, change, part) for key, part in value.items()}
    if isinstance(value, list):
        return [_map(pattern, change, part) for part in value]
    return change(match) if isinstance(value, str) and (match := pattern.fullmatch(value)) else value


def shareable(config: dict[str, Any]) -> dict[str, Any]:
    """Nothing needs to find `output_dir` again, nor a .pomdp file, of which the study has a copy."""
    config = config | {"output_dir": _name(config["output_dir"])}
    if config["env"].get("name") == "pomdp_file":
        config["env"] = config["env"] | {"path": _name(config["env"]["path"])}
    return config


def _name(path: str) -> str:
    return Path(path).name if Path(path).is_absolute() else path
