"""How a command ends when something is the user's to fix."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from crax.config.compose import CONFIG_ERRORS, explain
from crax.errors import CraxError, Interrupted


@contextmanager
def plain_errors(command: str) -> Iterator[None]:
    try:
        yield
    except CraxError as error:
        sys.exit(f"{command}: {error}")
    except CONFIG_ERRORS as error:
        sys.exit(f"{command}: {explain(error)}")
    except OSError as error:
        sys.exit(
            f"{command}: {error.filename}: {error.strerror}" if error.filename else f"{command}: {error}"
        )
    except Interrupted as interruption:
        print(f"{command}: stopped and saved. Run the same command again to go on.", file=sys.stderr)
        sys.exit(interruption.exit_status)
    except KeyboardInterrupt:
        print(f"{command}: stopped. Run the same command again to go on.", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)
