"""Turns every way of stopping a command into `KeyboardInterrupt`, so that its sandbox cleans up."""

import os
import signal
import threading
import time

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def interrupt_on_signals() -> None:
    for number in STOP_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)


def stop_with_parent() -> None:
    threading.Thread(target=_stop_with, args=(os.getppid(),), daemon=True).start()


def _interrupt(*_: object) -> None:
    # A second signal, as when both the terminal and make send one, must not cut the cleanup short.
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt


def _stop_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os.kill(os.getpid(), signal.SIGTERM)
