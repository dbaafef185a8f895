"""Errors that are the user's to fix. Commands print them as one line, with no traceback."""


class CraxError(Exception):
    """A bad setting, file or folder."""


class MeaninglessCombination(CraxError):
    """Options that are each valid but mean nothing together. A sweep skips such a job."""


def require(condition: bool, message: str) -> None:
    if not condition:
        raise CraxError(message)
