"""Finds conf/ and the user's own, and composes them with overrides."""

import sys
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path

import hydra
from hydra._internal.utils import get_args_parser
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Quote, QuotedString
from omegaconf import DictConfig, open_dict

from crax.config import schema, yaml_files

_PACKAGE = Path(__file__).parents[1]
# A wheel holds conf/ inside the package; a checkout holds it beside the package.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


schema.register()
yaml_files.register()


def compose(overrides: Sequence[str], name: str = "config", with_hydra: bool = False) -> DictConfig:
    own = [f"hydra.searchpath=[{quoted(f'file://{folder}')}]" for folder in own_conf()]
    outer = GlobalHydra.instance().hydra  # Hydra allows one, and the caller may be a Hydra program itself
    GlobalHydra.instance().clear()
    try:
        with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
            return hydra.compose(name, [*own, *overrides], return_hydra_config=with_hydra)
    finally:
        GlobalHydra.instance().hydra = outer


def without(config: DictConfig, *keys: str) -> DictConfig:
    """A copy that keeps its schema, which OmegaConf's masked_copy would drop."""
    copy = deepcopy(config)
    with open_dict(copy):
        for key in keys:
            del copy[key]
    return copy


def quoted(text: str) -> str:
    """As the value of an override."""
    return QuotedString(text, Quote.single).with_quotes()


def own_conf() -> list[Path]:
    """conf/ in the working folder, which adds options to the groups, unless there is none or it is crax's."""
    folder = Path("conf").resolve()
    return [folder] if folder.is_dir() and folder != CONF.resolve() else []


def given_conf(arguments: Sequence[str]) -> list[Path]:
    """The folder that Hydra's --config-dir names, if any."""
    folder = get_args_parser().parse_known_args(arguments)[0].config_dir
    return [Path(folder)] if folder else []


def use_own_folder() -> None:
    """Lets a _target_ name a module in the working folder."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
