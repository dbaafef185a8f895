"""Whether stored runs are those that the code and the files on disk would give."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from crax.envs.pomdp_file import pomdp_file
from crax.errors import CraxError
from crax.storage.code import is_crax, is_unchanged, name_of_code


class Currency(NamedTuple):
    """Each is None if it cannot be told from here."""

    current: bool | None
    current_problem: bool | None


class Disk:
    """Looks at each module and model file once."""

    def __init__(self) -> None:
        self.modules: dict[tuple[str, str], bool | None] = {}
        self.models: dict[str, str | None] = {}

    def currency(self, records: Sequence[dict[str, Any]]) -> Currency:
        """Of runs that share their settings."""
        settings, env = records[0]["settings"], records[0]["settings"]["env"]
        training, problem = (
            {item for record in records for item in record["modules"][part].items()}
            for part in ("training", "problem")
        )
        if env.get("name") == "pomdp_file":  # another file may have its name, so a mismatch says nothing
            same_problem = self._model(records[0]["config"]["env"]["path"]) == env["model"] or None
        else:
            own = [item for item in problem if "source" not in env or not is_crax(item[0])]
            same_problem = _all(map(self._module, own)) if problem else None
        one_code = len(dict(training)) == len(training) and name_of_code(dict(training)) == settings["code"]
        return Currency(
            _all([one_code, *map(self._module, training), same_problem is not False]), same_problem
        )

    def _module(self, item: tuple[str, str]) -> bool | None:
        if item not in self.modules:
            self.modules[item] = is_unchanged(*item)
        return self.modules[item]

    def _model(self, path: str) -> str | None:
        if path not in self.models:
            self.models[path] = None
            with suppress(CraxError):
                self.models[path] = pomdp_file(path).digest if Path(path).expanduser().is_file() else None
        return self.models[path]


def _all(answers: Iterable[bool | None]) -> bool | None:
    distinct = set(answers)
    return False if False in distinct else None if None in distinct else True
