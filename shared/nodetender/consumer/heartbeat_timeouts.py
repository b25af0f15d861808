"""Each hook's own heartbeat timeout, as a container remembers it. Auto Scaling's rate limit is shared."""

from collections.abc import Collection
from concurrent.futures import Executor
from contextlib import suppress
from datetime import timedelta

from nodetender.aws.autoscaling import AutoScaling
from nodetender.clock import wait_until
from nodetender.core.model.notices import Hook
from nodetender.errors import Failure
from nodetender.locate.fleet import Fleet
from nodetender.locate.instance_cache import BRIEFLY
from nodetender.locate.recent import Recent

MAX_AGE = timedelta(minutes=2)


class HeartbeatTimeouts:
    def __init__(self, fleet: Fleet, threads: Executor) -> None:
        self._fleet, self._threads, self._recent = fleet, threads, Recent(MAX_AGE, fleet.now)
        self._last_known: dict[str, dict[str, timedelta]] = {}  # by group and hook

    def of(self, hooks: Collection[Hook]) -> dict[str, timedelta]:
        """By the hook's name. No drain waits long for this, so one can be missing."""
        groups = {hook.group for hook in hooks}
        now = self._fleet.now
        wait_until(now() + BRIEFLY, [self._threads.submit(self._refresh, group) for group in groups], now)
        return {name: time for group in groups for name, time in self._last_known.get(group, {}).items()}

    def _refresh(self, group: str) -> None:
        with suppress(Failure):
            self._last_known[group] = self._recent.get(
                group, lambda: AutoScaling(self._fleet.aws).heartbeat_timeouts(group)
            )
