"""Who sends a Node's next follow-up: the one message that the mark names as its requeue owner.

However many messages name an instance, the others see that name and send nothing. Each follow-up carries the
name on, so a drain's passes write nothing to say that they go on. Only now and then does the owner renew its
term, under a new name. That ends any copy that SQS has made of its follow-up.
"""

from dataclasses import replace
from datetime import datetime, timedelta

from nodetender.core.model.intent import AT_ONCE, NEVER
from nodetender.core.model.mark import Mark
from nodetender.core.model.objects import Node
from nodetender.core.model.requests import Work

OVERDUE = timedelta(seconds=30)  # past its time, a follow-up is taken for lost


def is_owned_by_another(mark: Mark | None, work: Work, now: datetime) -> bool:
    """Whether another message's follow-up is on the way."""
    if not (mark and mark.requeue_owner and mark.requeue_at):
        return False
    return not is_overdue(mark, now) and not work.owns_requeue(mark)


def as_recorded(work: Work, node: Node | None) -> Work:
    """A follow-up is `unrecorded`, and so an owner, only while the Node has nothing as new as its copy.

    On a slow API server the patch lands after the follow-up was sent. Or another message's patch has.
    """
    own, carried = node.mark if node else None, work.carried()
    if not (work.is_unrecorded and own and carried):
        return work
    if (owned_until(own) or AT_ONCE) < (owned_until(carried) or NEVER) or not set(carried.reasons) <= set(
        own.reasons
    ):
        return work
    return replace(
        work, requests={id: one.model_copy(update={"unrecorded": False}) for id, one in work.requests.items()}
    )


def is_overdue(mark: Mark, now: datetime) -> bool:
    return bool((until := owned_until(mark)) and now > until)


def owned_until(mark: Mark) -> datetime | None:
    if not (mark.requeue_owner and mark.requeue_at):
        return None
    return mark.owned_until or mark.requeue_at + OVERDUE
