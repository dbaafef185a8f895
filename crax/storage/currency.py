"""Whether stored runs are those that the code and the files on disk would give."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import starmap
from typing import Any, NamedTuple

from crax.envs.pomdp_file import pomdp_file
from crax.errors import CraxError
from crax.storage.code import is_crax, is_unchanged, name_of_code


class Currency(NamedTuple):
    """Whether the runs are up to date, and whether their problem is. None if the files cannot be found."""

    current: bool | None
    current_problem: bool | None


class Disk:
    """Looks at each module and model file once."""

    def __init__(self) -> None:
        self._is_unchanged, self._model_digest = cache(is_unchanged), cache(_model_digest)

    def currency(self, records: Sequence[dict[str, Any]]) -> Currency:
        """Of runs that share their settings."""
        settings, env = records[0]["settings"], records[0]["settings"]["env"]
        training, problem = (
            {item for record in records for item in record["modules"][part].items()}
            for part in ("training", "problem")
        )
        if env.get("name") == "pomdp_file":  # another file may have its name, so a mismatch says nothing
            same_problem = self._model_digest(records[0]["config"]["env"]["path"]) == env["model"] or None
        else:
            own = [item for item in problem if "source" not in env or not is_crax(item[0])]
            same_problem = _all(starmap(self._is_unchanged, own)) if problem else None
        one_code = len(dict(training)) == len(training) and name_of_code(dict(training)) == settings["code"]
        same_code = starmap(self._is_unchanged, training)
        return Currency(_all([one_code, *same_code, same_problem is not False]), same_problem)


def _model_digest(path: str) -> str | None:
    try:
        return pomdp_file(path).digest
    except CraxError:
        return None


def _all(answers: Iterable[bool | None]) -> bool | None:
    distinct = set(answers)
    return False if False in distinct else None if None in distinct else True
