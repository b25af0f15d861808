"""Who sends a Node's next follow-up: the one message that the mark names as its requeue owner.

However many messages name an instance, the others see that name and send nothing.
"""

from datetime import datetime, timedelta

from nodetender.core.model.mark import Mark
from nodetender.core.model.requests import Work

OVERDUE = timedelta(seconds=30)  # after this, the owner's follow-up is taken for lost


def is_owned_by_another(mark: Mark | None, work: Work, now: datetime) -> bool:
    """Whether another message's follow-up is on the way."""
    if not (mark and mark.requeue_owner and mark.requeue_at):
        return False
    return not is_overdue(mark, now) and not work.owns_requeue(mark)


def is_overdue(mark: Mark, now: datetime) -> bool:
    return bool(mark.requeue_owner and mark.requeue_at and now > mark.requeue_at + OVERDUE)
