"""Finds conf/ and the user's own, and composes them with overrides."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Quote, QuotedString
from omegaconf import DictConfig, OmegaConf

from crax.config import schema, yaml_files

_PACKAGE = Path(__file__).parents[1]
# A wheel holds conf/ inside the package; a checkout holds it beside the package.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def _by_memory(values: dict[int, float], *, _root_: DictConfig) -> float:
    """React-m's tuned value, from the nearest m that was tuned. Hydra picks files by option, not by m."""
    return values[min(values, key=lambda memory: abs(memory - _root_.representation.memory))]


schema.register()
yaml_files.register()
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
