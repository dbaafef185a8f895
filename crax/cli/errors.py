"""How a command ends when something is the user's to fix."""

import signal
import sys
from collections.abc import Generator
from contextlib import contextmanager

from crax.errors import CraxError, Interrupted


@contextmanager
def plain_errors(command: str, resumes: bool = True) -> Generator[None]:
    try:
        yield
    except CraxError as error:
        sys.exit(f"{command}: {error}")
    except (Interrupted, KeyboardInterrupt) as stop:
        print(f"{command}: stopped." + " Run the same command again to go on." * resumes, file=sys.stderr)
        sys.exit(getattr(stop, "exit_status", 128 + signal.SIGINT))
    except Exception as error:
        from crax.config.mistakes import CONFIG_ERRORS, explain  # late, so that Ctrl-C is caught early

        if isinstance(error, CONFIG_ERRORS):
            sys.exit(f"{command}: {explain(error)}")
        if isinstance(error, OSError):
            cause = f"{error.filename}: {error.strerror}" if error.filename else error
            sys.exit(f"{command}: {cause}")
        raise
