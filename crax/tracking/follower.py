"""A process that shows a job's runs in W&B while they train. `launch` starts it.

A byte on its input says that training is over. The end of its input says that its parent has died.
"""

import json
import sys
import threading
from functools import partial
from pathlib import Path

from crax.system.signals import watch_parent

POLL_SECONDS = 10  # as often as the records are written
ORPHAN_SECONDS = 5


def main(asked: str, folder: str, *records: str) -> None:
    over = threading.Event()
    watch_parent(over, ORPHAN_SECONDS)  # wandb-core ends too, as it watches this process
    over.wait(POLL_SECONDS)  # before the imports, which would take time from the workers' start

    from crax.storage.store import Run
    from crax.tracking.client import connect
    from crax.tracking.destination import Destination
    from crax.tracking.run_folder import read_seed
    from crax.tracking.uploader import Uploader

    runs = [Run(Path(folder, record)) for record in records]
    with connect(Destination(*json.loads(asked))) as destination:
        report = partial(print, file=sys.stderr, flush=True)
        uploader = Uploader([partial(read_seed, run) for run in runs], destination, report)
        while not over.is_set():
            uploader.refresh()
            over.wait(POLL_SECONDS)
        uploader.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
