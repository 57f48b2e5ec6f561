"""Polling, for conditions that nothing announces."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
POLL_SECONDS = 0.1


def wait_for(
    check: Callable[[], T | None], what: str, timeout: float = 60, every: float = POLL_SECONDS
) -> T:
    """Returns the first true value that `check` gives."""
    deadline = time.monotonic() + timeout
    while not (value := check()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up after {timeout:g} s waiting for: {what}")
        time.sleep(every)
    return value


def holds(check: Callable[[], object], what: str, seconds: float) -> None:
    """Fails if `check` is false at any look during that time."""
    deadline = time.monotonic() + seconds
    while check():
        if time.monotonic() > deadline:
            return
        time.sleep(POLL_SECONDS)
    raise AssertionError(f"did not hold for {seconds:g} s: {what}")
