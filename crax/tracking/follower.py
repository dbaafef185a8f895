"""A process that shows a job's runs in W&B while they train. `launch` starts it.

A byte on its input says that training is over. The end of its input says that its parent has died.
"""

import json
import os
import sys
import threading
import time
from functools import partial
from pathlib import Path

POLL_SECONDS = 10  # as often as the records are written
ORPHAN_SECONDS = 5


def _watch_parent(over: threading.Event) -> None:
    while os.read(0, 1):
        over.set()
    over.set()
    time.sleep(ORPHAN_SECONDS)
    os._exit(1)  # wandb-core follows, as it watches this process


def main(asked: str, folder: str, *records: str) -> None:
    over = threading.Event()
    threading.Thread(target=_watch_parent, args=(over,), daemon=True).start()
    over.wait(POLL_SECONDS)  # before the imports, which would take time from the workers' start

    from crax.storage.store import Run
    from crax.tracking.client import connect
    from crax.tracking.destination import Destination
    from crax.tracking.run_folder import read_seed
    from crax.tracking.view import View

    runs = [Run(Path(folder, record)) for record in records]
    with connect(Destination(*json.loads(asked))) as destination:
        report = partial(print, file=sys.stderr, flush=True)
        view = View([partial(read_seed, run) for run in runs], destination, report)
        while not over.is_set():
            view.refresh()
            over.wait(POLL_SECONDS)
        view.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
