"""Finds conf/, composes it with overrides, and puts Hydra's errors in plain words."""

import difflib
import re
import sys
from collections.abc import Sequence
from pathlib import Path

import hydra
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import (
    ConfigAttributeError,
    ConfigKeyError,
    MissingMandatoryValue,
    OmegaConfBaseException,
)

from crax.config import schema
from crax.errors import require

_PACKAGE = Path(__file__).parents[1]
# A wheel holds conf/ inside the package; a checkout holds it beside the package.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
CONFIG_ERRORS = (HydraException, OmegaConfBaseException)


def _by_memory(values: dict[int, float], *, _root_: DictConfig) -> float:
    """React-m's tuned value, from the nearest m that was tuned. Hydra picks files by option, not by m."""
    return values[min(values, key=lambda memory: abs(memory - _root_.representation.memory))]


schema.register()
OmegaConf.register_new_resolver("by_memory", _by_memory)


def compose(overrides: Sequence[str], name: str = "config") -> DictConfig:
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        own = [f"hydra.searchpath=[{quoted(f'file://{folder}')}]" for folder in own_conf()]
        return hydra.compose(name, [*own, *overrides])


def quoted(text: str) -> str:
    """As the value of an override."""
    return QuotedString(text, Quote.single).with_quotes()


def own_conf() -> list[Path]:
    """conf/ in the working folder, which adds options to the groups, unless there is none or it is crax's."""
    folder = Path("conf").resolve()
    return [folder] if folder.is_dir() and folder != CONF.resolve() else []


def use_own_folder() -> None:
    """Lets a _target_ name a module in the working folder."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def check_overrides(overrides: Sequence[str]) -> None:
    """Refuses what Hydra would crash on or obey: a group set to anything but a name, and a deletion."""
    for override in overrides:
        key, _, value = override.partition("=")
        require(not key.startswith("~") or key.startswith("~hydra"), f"{override}: keys cannot be deleted")
        odd = re.fullmatch(r"null|true|false|[-+.\d]+|[{\[].*", value, re.IGNORECASE)
        require(not (odd and key in schema.OPTIONS), f"{key} has no option '{value}'. See crax --help")


def explain(error: BaseException) -> str:
    """One line on one of CONFIG_ERRORS."""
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
