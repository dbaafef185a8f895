"""Mistakes in overrides and config files, each as one plain line."""

import difflib
import filecmp
import re
from collections.abc import Sequence
from pathlib import Path

from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf.errors import (
    ConfigAttributeError,
    ConfigKeyError,
    MissingMandatoryValue,
    OmegaConfBaseException,
)
from yaml import YAMLError

from crax.config.compose import CONF, given_conf, own_conf
from crax.config.schema import OPTIONS
from crax.errors import require

CONFIG_ERRORS = (HydraException, OmegaConfBaseException, YAMLError)


def check_overrides(overrides: Sequence[str]) -> None:
    """Refuses what Hydra would crash on or obey: a group set to anything but a name, and a deletion."""
    folders = [*own_conf(), *given_conf(overrides)]
    for override in overrides:
        key, _, value = override.partition("=")
        require(not key.startswith("~") or key.startswith("~hydra"), f"{override}: keys cannot be deleted")
        odd = re.fullmatch(r"null|true|false|[-+.\d]+|[{\[].*", value, re.IGNORECASE)
        require(not (odd and key in OPTIONS), f"{key} has no option '{value}'. See crax --help")
        if re.fullmatch(r"\+?\w+", key):
            _refuse_hidden(key.lstrip("+"), value.split(","), folders)


def _refuse_hidden(group: str, options: Sequence[str], folders: Sequence[Path]) -> None:
    """Hydra would pass over a user's option that has a built-in one's name, in silence."""
    for built_in in (path for path in CONF.glob(f"{group}/*.yaml") if path.stem in options):
        for own in (folder / group / built_in.name for folder in folders):
            hidden = own.is_file() and not filecmp.cmp(own, built_in, shallow=False)
            require(not hidden, f"{own} has the name of one of crax's own options. Rename it")


def explain(error: BaseException) -> str:
    """One line on one of CONFIG_ERRORS."""
    if isinstance(error, YAMLError):
        return f"not valid YAML: {' '.join(str(error).split())}"
    if isinstance(error, MissingConfigException) and error.options:
        group, _, option = (error.missing_cfg_file or "").rpartition("/")
        return f"{group} has no option '{option}'. Choose from: {', '.join(error.options)}"
    if isinstance(error, OverrideParseException):
        return f"cannot read {error.override}. Write key=value, or \"key='value'\" for unusual characters"
    cause = error.__cause__ if isinstance(error.__cause__, OmegaConfBaseException) else error
    first_line = str(cause).strip().partition("\n")[0]
    if isinstance(cause, MissingMandatoryValue):
        return f"{cause.full_key} needs a value"
    if isinstance(cause, ConfigAttributeError | ConfigKeyError) and cause.full_key:
        return unknown_key(cause.full_key, [*cause.parent_node] if cause.parent_node is not None else [])
    if isinstance(cause, OmegaConfBaseException) and cause.full_key:
        return f"{cause.full_key}: {first_line}"
    if re.match("Ambiguous value|Sweep parameters", first_line):
        return f"{first_line}. To sweep, add -m"
    return first_line


def unknown_key(full_key: str, siblings: Sequence[str]) -> str:
    parent, dot, key = full_key.rpartition(".")
    keys = [name for name in siblings if name not in ("_target_", "name", "hydra")]
    if close := difflib.get_close_matches(key, keys, n=1):
        return f"there is no key '{full_key}'. Did you mean '{parent}{dot}{close[0]}'?"
    return (
        f"there is no key '{full_key}'. The keys{f' of this {parent}' * bool(parent)} are: {', '.join(keys)}"
    )
