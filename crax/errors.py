"""Errors that are the user's to fix. Commands print them as one line, with no traceback."""


class CraxError(Exception):
    """A bad setting, file or folder."""


class MeaninglessCombination(CraxError):
    """Options that are each valid but mean nothing together. A sweep skips such a job."""


class Interrupted(BaseException):
    """Ctrl-C or SIGTERM, after saving. Not an Exception, so that it ends a sweep and not just a job."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.exit_status = 128 + signal_number


def require(condition: bool, message: str) -> None:
    if not condition:
        raise CraxError(message)
