"""The launch hooks' step: a new instance enters service once its Node is Ready.

We send no heartbeat, so one whose Node never joins is left to the hook's own timeout.
"""

from datetime import timedelta

from nodetender.core.context import PlanContext
from nodetender.core.model.actions import CompleteLaunch
from nodetender.core.model.notices import Hook, Notice

WATCHED_FOR = timedelta(minutes=10)  # by follow-ups. After that, the sweep is soon enough.


def launches_step(context: PlanContext) -> list[CompleteLaunch]:
    return [CompleteLaunch(hook) for hook in _waiting(context) if _may_continue(hook, context)]


def still_watched(context: PlanContext) -> tuple[Notice, ...]:
    """The notices to come back with."""
    return tuple(
        notice
        for hook, notice in _waiting(context).items()
        if not _may_continue(hook, context) and context.now < notice.time + WATCHED_FOR
    )


def _waiting(context: PlanContext) -> dict[Hook, Notice]:
    told = {notice.launch_hook: notice for notice in context.work.notices if notice.launch_hook}
    return {hook: notice for hook, notice in told.items() if hook not in context.observed.ended_hooks}


def _may_continue(hook: Hook, context: PlanContext) -> bool:
    """An instance that is only being warmed is not meant to join. Its hook fires again when it is."""
    node = context.observed.node
    return hook.to_warm_pool or bool(node and node.ready_since and not context.is_off)
