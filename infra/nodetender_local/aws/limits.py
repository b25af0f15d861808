"""AWS's rate limits, as token buckets."""

import threading
from collections import Counter
from typing import NamedTuple

from nodetender.clock import Clock, utc_now
from nodetender_local.aws.gateway import Call, Refusal
from nodetender_local.identities import OPERATOR


class Limit(NamedTuple):
    burst: int
    per_second: int


# EC2 documents these, and keeps a bucket for each action.
DESCRIBE = Limit(100, 20)
DESCRIBE_EVERYTHING = Limit(50, 10)  # with no filter, id or page size
# Auto Scaling has one bucket for all actions, and does not publish its size. This is a modest guess.
AUTO_SCALING = Limit(50, 10)

_NARROWING = {"Filters", "InstanceIds", "MaxResults"}


class RateLimits:
    """An interceptor. The operator is exempt, so that setting a scene costs the functions nothing."""

    def __init__(self, now: Clock = utc_now) -> None:
        self.calls: Counter[str] = Counter()  # by action, the throttled too
        self.throttled: Counter[str] = Counter()
        self._now = now
        self._buckets: dict[tuple[str, Limit], tuple[float, float]] = {}  # the tokens left, and when
        self._lock = threading.Lock()

    def __call__(self, call: Call) -> None:
        if call.caller is OPERATOR:
            return
        if call.action.startswith("autoscaling:") and not self._take(call, "autoscaling", AUTO_SCALING):
            raise Refusal("Throttling", "Rate exceeded")
        limit = DESCRIBE if _NARROWING & call.parameters.keys() else DESCRIBE_EVERYTHING
        if call.action.startswith("ec2:Describe") and not self._take(call, call.action, limit):
            raise Refusal("RequestLimitExceeded", "Request limit exceeded.", 503)

    def _take(self, call: Call, bucket: str, limit: Limit) -> bool:
        with self._lock:
            now = self._now().timestamp()
            tokens, then = self._buckets.get((bucket, limit), (limit.burst, now))
            tokens = min(limit.burst, tokens + max(0, now - then) * limit.per_second)
            allowed = tokens >= 1
            self._buckets[bucket, limit] = tokens - allowed, now
            self.calls[call.action] += 1
            self.throttled[call.action] += not allowed
            return allowed
