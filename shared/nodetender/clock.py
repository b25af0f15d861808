"""The one clock. A function makes it once and passes it on, so that a test can stop it or wind it."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from datetime import UTC, datetime
from typing import Any

Clock = Callable[[], datetime]


def utc_now() -> datetime:
    """The wall clock, which unlike a monotonic one goes on while Lambda keeps a container frozen."""
    return datetime.now(UTC)


def wait_until(deadline: datetime, futures: Iterable[Future[Any]], now: Clock) -> bool:
    """Whether they were all done by then."""
    running = {future for future in futures if not future.done()}
    while running and (seconds_left := (deadline - now()).total_seconds()) > 0:
        running = wait(running, timeout=min(seconds_left, 1)).not_done
    return not running
