"""What a local worker does first. This imports nothing slow, so that it takes effect at once."""

import os
import signal
import threading
import time


def follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the sweep, which stops its workers itself, and end if the sweep is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":  # Elsewhere a process keeps the number of its dead parent.
        threading.Thread(target=watch, daemon=True).start()
