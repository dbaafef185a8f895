"""Mistakes in overrides and config files, each as one plain line."""

import difflib
import filecmp
import re
from collections.abc import Sequence
from pathlib import Path

from hydra._internal.utils import get_args_parser
from hydra.core.override_parser.overrides_parser import OverridesParser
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


def check_flags(arguments: Sequence[str]) -> None:
    """Refuses the combinations of Hydra's own flags that it would answer with a traceback."""
    flags = get_args_parser().parse_known_args(arguments)[0]
    modes = ("run", "multirun", "cfg", "info", "shell_completion")
    given = [f"--{mode.replace('_', '-')}" for mode in modes if getattr(flags, mode)]
    require(len(given) < 2, f"{' and '.join(given)} exclude each other. Leave one out")
    require(not flags.resolve or bool(flags.cfg), "--resolve needs --cfg")
    if flags.cfg or flags.info:
        for override in OverridesParser.create().parse_overrides(flags.overrides):
            require(
                not override.is_sweep_override(),
                f"{given[0]} shows one job, so {override.input_line} must have one value",
            )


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
    if match := re.match(r"In '((.*?)(?:/.*)?)': (.*)", str(error)):
        return _in_file(error, *match.groups())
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


def _in_file(error: BaseException, file: str, group: str, complaint: str) -> str:
    """Without a header, Hydra puts a file's keys and its defaults below the name of the file's folder."""
    cause = error.__context__
    if (isinstance(cause, ConfigKeyError) and cause.full_key == group != file) or f"@{group}." in complaint:
        return f"{file}.yaml needs '# @package _global_' as its first line"
    return f"{file}.yaml: {explain(cause) if isinstance(cause, OmegaConfBaseException) else complaint}"


def unknown_key(full_key: str, siblings: Sequence[str]) -> str:
    parent, dot, key = full_key.rpartition(".")
    keys = [name for name in siblings if name not in ("_target_", "name", "hydra")]
    if close := difflib.get_close_matches(key, keys, n=1):
        return f"there is no key '{full_key}'. Did you mean '{parent}{dot}{close[0]}'?"
    return (
        f"there is no key '{full_key}'. The keys{f' of this {parent}' * bool(parent)} are: {', '.join(keys)}"
    )
