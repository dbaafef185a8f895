"""Reads config files for Hydra, whichever editor saved them."""

from pathlib import Path

from hydra._internal.core_plugins import file_config_source
from hydra._internal.sources_registry import SourcesRegistry
from hydra.plugins.config_source import ConfigLoadError, ConfigResult
from omegaconf import OmegaConf

from crax.errors import CraxError


class FileConfigSource(file_config_source.FileConfigSource):
    """Hydra's own misses `# @package` behind a BOM. It leaves a source of the same name in its place."""

    def load_config(self, config_path: str) -> ConfigResult:
        path = Path(self.path, self._normalize_file_name(config_path))
        if not path.exists():
            raise ConfigLoadError(f"Config not found : {path}")
        try:
            header = self._get_header_dict(path.read_text("utf-8-sig").expandtabs())
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise CraxError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8") from None
        except ValueError as error:
            raise CraxError(f"{path}: a header must be like '# @package _global_'. {error}") from None
        return ConfigResult(self.provider, self.full_path(), OmegaConf.load(path), header)


def register() -> None:
    SourcesRegistry.instance().types[FileConfigSource.scheme()] = FileConfigSource
