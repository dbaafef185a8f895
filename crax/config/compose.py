"""Finds conf/, composes it with overrides, and puts Hydra's errors in plain words."""

import argparse
import difflib
import filecmp
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import (
    ConfigAttributeError,
    ConfigKeyError,
    MissingMandatoryValue,
    OmegaConfBaseException,
)
from yaml import YAMLError

from crax.config import schema
from crax.errors import require

_PACKAGE = Path(__file__).parents[1]
# A wheel holds conf/ inside the package; a checkout holds it beside the package.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
CONFIG_ERRORS = (HydraException, OmegaConfBaseException, YAMLError)


def _by_memory(values: dict[int, float], *, _root_: DictConfig) -> float:
    """React-m's tuned value, from the nearest m that was tuned. Hydra picks files by option, not by m."""
    return values[min(values, key=lambda memory: abs(memory - _root_.representation.memory))]


schema.register()
OmegaConf.register_new_resolver("by_memory", _by_memory)


def compose(overrides: Sequence[str], name: str = "config", with_hydra: bool = False) -> DictConfig:
    with _own_hydra():
        own = [f"hydra.searchpath=[{quoted(f'file://{folder}')}]" for folder in own_conf()]
        return hydra.compose(name, [*own, *overrides], return_hydra_config=with_hydra)


@contextmanager
def _own_hydra() -> Iterator[None]:
    """Hydra allows one instance, and the caller may be a Hydra program itself."""
    outer = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
            yield
    finally:
        GlobalHydra.instance().hydra = outer


def quoted(text: str) -> str:
    """As the value of an override."""
    return QuotedString(text, Quote.single).with_quotes()


def own_conf() -> list[Path]:
    """conf/ in the working folder, which adds options to the groups, unless there is none or it is crax's."""
    folder = Path("conf").resolve()
    return [folder] if folder.is_dir() and folder != CONF.resolve() else []


def given_conf(arguments: Sequence[str]) -> list[Path]:
    """The folder that Hydra's --config-dir names, if any."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config-dir", "-cd", type=Path)
    parser.add_argument("-c")  # or it would be taken for the start of -cd
    return list(filter(None, [parser.parse_known_args(arguments)[0].config_dir]))


def use_own_folder() -> None:
    """Lets a _target_ name a module in the working folder."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def check_overrides(overrides: Sequence[str]) -> None:
    """Refuses what Hydra would crash on or obey: a group set to anything but a name, and a deletion.

    Also an option of the user's that has a built-in one's name, which Hydra would pass over in silence.
    """
    folders = [*own_conf(), *given_conf(overrides)]
    for override in overrides:
        key, _, value = override.partition("=")
        require(not key.startswith("~") or key.startswith("~hydra"), f"{override}: keys cannot be deleted")
        odd = re.fullmatch(r"null|true|false|[-+.\d]+|[{\[].*", value, re.IGNORECASE)
        require(not (odd and key in schema.OPTIONS), f"{key} has no option '{value}'. See crax --help")
        for built_in in CONF.glob(f"{key.lstrip('+')}/*.yaml") if re.fullmatch(r"\+?\w+", key) else ():
            for own in (folder / built_in.relative_to(CONF) for folder in folders):
                hidden = (
                    built_in.stem in value.split(",")
                    and own.is_file()
                    and not filecmp.cmp(own, built_in, False)
                )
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
