"""Apply: makes a result's calls, and gives the answer to each."""

from collections.abc import Callable
from contextlib import suppress

from nodetender.consumer.batch import Batch
from nodetender.consumer.writer import Writer
from nodetender.core.model.actions import Write
from nodetender.core.model.result import DONE, Applied, Result
from nodetender.errors import Conflict
from nodetender.locate.fleet import LiveCluster

MOST_ATTEMPTS = 12  # each instance of a batch may lose the Lease to each of the others


def apply(batch: Batch, cluster: LiveCluster, instance_id: str, result: Result) -> Applied:
    applied, writer = Applied(), Writer(batch, cluster, instance_id, result.mode)
    for action in result.actions:
        answer = applied.why_skipped(action)
        applied.answers[action] = answer or (writer.write(action) if isinstance(action, Write) else DONE)
    return applied


def retry_on_conflict(one_pass: Callable[[bool], Applied]) -> Applied:
    """Makes the pass again, and tells it so, for as long as acting shows its plan to be stale."""
    for attempt in range(MOST_ATTEMPTS):
        with suppress(Conflict):
            if not (applied := one_pass(attempt > 0)).is_stale:
                return applied
    raise Conflict("the instance's objects keep changing")
