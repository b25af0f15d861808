"""Which of a plan's actions needs which. All the others run side by side, and each fails alone.

Voluntary work and undo need the Node's patch, since nothing may happen that is not recorded. For a doomed
instance the patch merely goes first: the webhook that refuses it may have run on this very Node.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TypeVar

from nodetender.core.context import PlanContext
from nodetender.core.model.actions import (
    Action,
    Delete,
    Finished,
    GiveBack,
    Order,
    PatchNode,
    Release,
    Started,
    Terminate,
)
from nodetender.core.model.mark import Addition, Progress
from nodetender.core.model.result import RunMode
from nodetender.core.steps import blockage, hooks, kube_events
from nodetender.core.steps.claims import claims_step
from nodetender.core.steps.drain import Drain
from nodetender.core.steps.launches import launches_step
from nodetender.core.steps.pods import pods_step, strays_step
from nodetender.core.steps.replacement import replacement_step
from nodetender.core.steps.slots import free_slot

T = TypeVar("T", bound=Action)
Actions = tuple[Action, ...]


@dataclass(frozen=True)
class Steps:
    patch: PatchNode | None
    drain: Drain | None
    progress: Progress | None
    deletion: Delete | None  # of the Node
    started: Started | None
    finished: Finished | None
    is_owned_elsewhere: bool


def in_order(context: PlanContext, steps: Steps) -> Actions:
    proofs = tuple(hooks.proofs(context))
    proven = proofs if context.awaits_proof else ()
    slot = _ordered([context.admission.take], needs=proven)
    strays = () if steps.drain else tuple(strays_step(context))
    # A pod is given back before the uncordon, or its replacement could land beside it.
    given_back = _of_kind(GiveBack, strays) if steps.patch and steps.patch.undoes else ()
    patch = _ordered([steps.patch], needs=(*proven, *slot, *given_back), after=proofs)
    recorded = (*proven, *slot, *patch)
    after_patch = (
        Order(needs=proven, after=(*proofs, *patch)) if context.is_doomed else Order(needs=recorded, after=())
    )

    beats = tuple(
        hooks.heartbeats(context, steps.drain, steps.progress, is_owned_elsewhere=steps.is_owned_elsewhere)
    )
    pods = _pods(context, steps, after_patch, patch, beats)
    claims = tuple(
        claims_step(
            context,
            steps.drain,
            Order(needs=after_patch["needs"], after=(*after_patch["after"], *_of_kind(Release, pods))),
        )
    )
    deletion = _ordered([steps.deletion], needs=proven)
    freed = free_slot(context.work, context.observed.lease) if deletion or context.admission.frees else []
    reports = _reports(
        context,
        steps,
        after_patch if context.retries_in_follow_up else Order(needs=recorded, after=()),
        patch,
        claims,
        deletion,
    )
    return (
        *proofs,
        *slot,
        *strays,
        *patch,
        *beats,
        *pods,
        *claims,
        *deletion,
        *reports,
        *_ordered(freed, needs=(*patch, *deletion)),
        *_completions(context, steps, (*patch, *claims, *deletion)),
        *launches_step(context),
        *_replacement(context, recorded),
    )


def _replacement(context: PlanContext, recorded: Actions) -> Actions:
    writes = replacement_step(context, recorded)
    ended = _of_kind(Terminate, writes)
    return (*writes, *_ordered(kube_events.of_termination(context, ended[0]) if ended else (), needs=ended))


def _pods(context: PlanContext, steps: Steps, after_patch: Order, patch: Actions, beats: Actions) -> Actions:
    if not steps.drain:
        return ()
    cordon = patch if steps.patch and Addition.CORDON in steps.patch.adds else ()
    evicting = Order(needs=after_patch["needs"], after=cordon)
    releasing = Order(needs=(*after_patch["needs"], *cordon), after=())
    return tuple(
        pods_step(context, steps.drain, evicting, releasing, Order(needs=after_patch["needs"], after=beats))
    )


def _completions(context: PlanContext, steps: Steps, after: Actions) -> Actions:
    completions = hooks.completions(context, steps.drain, steps.progress, after)
    if context.mode is RunMode.PAUSED:
        return tuple(hooks.heartbeat(one.hook, context.observed) for one in completions)
    return tuple(completions)


def _reports(
    context: PlanContext, steps: Steps, after_patch: Order, patch: Actions, claims: Actions, deletion: Actions
) -> Actions:
    """Each follows the write that makes it true."""
    deleted_claims = _of_kind(Delete, claims)
    milestone = after_patch if context.observed.node else Order(needs=deleted_claims, after=())
    blocked = blockage.news(context, steps.progress, steps.finished)
    return (
        *_ordered(kube_events.of_news(context), **after_patch),
        *_ordered([blocked, *kube_events.of_blockage(context, blocked)], needs=(*patch, *deletion)),
        *_ordered(kube_events.of_patch(context, steps.patch), needs=patch),
        *_ordered(
            [steps.started, steps.finished, *kube_events.of_outcome(context, steps.finished)], **milestone
        ),
        *_ordered(kube_events.of_claims_deleted(context) if deleted_claims else (), needs=deleted_claims),
        *_ordered(kube_events.of_node_deleted(context) if deletion else (), needs=deletion),
    )


def _ordered(actions: Iterable[Action | None], needs: Actions = (), after: Actions = ()) -> Actions:
    return tuple(replace(action, needs=needs, after=after) for action in actions if action)


def _of_kind(kind: type[T], actions: Actions) -> tuple[T, ...]:
    return tuple(action for action in actions if isinstance(action, kind))
