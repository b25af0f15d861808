"""What a pass must read before it can plan. The consumer and the simulator ask the same questions."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from nodetender.core.context import mark_in_force
from nodetender.core.model.intent import Evicts, Intent
from nodetender.core.model.kinds import MAINTENANCE, OFF
from nodetender.core.model.mark import Mark
from nodetender.core.model.notices import Notice
from nodetender.core.model.objects import Node
from nodetender.core.model.pods import Pod
from nodetender.core.model.policy import Policy
from nodetender.core.model.requests import Work
from nodetender.core.owner import is_overdue
from nodetender.core.phase import has_begun_draining
from nodetender.core.steps.pods import must_leave
from nodetender.core.steps.verdicts import Situation

QUICKEST_RESTART = timedelta(seconds=10)


def notices_in_play(work: Work, node: Node | None) -> tuple[Notice, ...]:
    mark = mark_in_force(work, node)
    return (*work.notices, *(mark.reasons if mark else ()))


def instance_state(work: Work, node: Node | None, now: datetime) -> bool:
    """Live notices need no word from EC2."""
    notices = notices_in_play(work, node)
    return work.swept or not notices or not all(notice.is_live(now) for notice in notices)


def launch_time(work: Work, node: Node | None, now: datetime) -> bool:
    """A copy of a warning can come after a stop and start. And only an instance that is up can still join."""
    warnings = [notice for notice in work.notices if notice.kind.row.proves_itself]
    return any(not node or now - warning.time > QUICKEST_RESTART for warning in warnings)


def scheduled_events(work: Work, node: Node | None, now: datetime) -> bool:
    """When AWS Health or the sweep tells of maintenance, EC2's own dates count."""
    notices = notices_in_play(work, node) if work.swept else work.notices
    return any(notice.kind in MAINTENANCE for notice in notices) and not work.is_urgent(now)


def budget(work: Work, node: Node | None) -> bool:
    return any(notice.kind.row.is_voluntary for notice in notices_in_play(work, node))


def pods(work: Work, node: Node, now: datetime) -> bool:
    """Only the requeue owner's follow-up drains, or a message that stands in for a lost one."""
    mark = mark_in_force(work, node)
    if not (mark and has_begun_draining(mark)):
        return False
    has_the_turn = (work.carried() and work.owns_requeue(mark)) or is_overdue(mark, now)
    return has_the_turn and not any(reason.kind in OFF for reason in mark.reasons)


def pods_again(cached: Sequence[Pod], mark: Mark | None, now: datetime) -> bool:
    """Whether a list from the API server's cache could wrongly show the Node as drained.

    Not once pods have been seen: a cache that shows them gone is newer than the cordon.
    """
    if not (mark and (progress := mark.progress)) or progress.pods or progress.finished:
        return False
    voluntary = all(reason.kind.row.is_voluntary for reason in mark.reasons)
    intent = Intent(mark.reasons[0], evicts=Evicts.REPLACEABLE if voluntary else Evicts.EVERYTHING)
    return not must_leave(cached, Situation(intent, Policy(), now, progress.drain_start or now))
