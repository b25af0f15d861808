"""The Node's step: the one patch that brings it to a level, whether that adds things or takes them away."""

from dataclasses import dataclass
from typing import Any

from nodetender.core.model.actions import Patch
from nodetender.core.model.mark import ANNOTATION, Addition, Mark
from nodetender.core.model.objects import EXCLUSION_LABEL, FENCE_TAINT, Node
from nodetender.core.rules import Level

_FENCE = {"key": FENCE_TAINT, "value": "nodeshutdown", "effect": "NoExecute"}
_FROM_LEVEL = {Addition.CORDON: Level.CORDON, Addition.EXCLUSION: Level.DRAIN, Addition.FENCE: Level.FENCE}
_VERBS = {
    Addition.CORDON: ("cordon", "uncordon"),
    Addition.EXCLUSION: ("exclude", "include"),
    Addition.FENCE: ("fence", "unfence"),
}


@dataclass(frozen=True)
class Change:
    adds: tuple[Addition, ...] = ()
    removes: tuple[Addition, ...] = ()
    ours: tuple[Addition, ...] = ()  # afterwards

    def __bool__(self) -> bool:
        return bool(self.adds or self.removes)


def change_to(level: Level, node: Node) -> Change:
    """What somebody else put there is never ours, and so is never removed."""
    present = {
        Addition.CORDON: node.cordoned,
        Addition.EXCLUSION: EXCLUSION_LABEL in node.labels,
        Addition.FENCE: node.has_taint(FENCE_TAINT),
    }
    had = node.mark.added if node.mark else ()
    wanted = [addition for addition in Addition if level >= _FROM_LEVEL[addition]]
    return Change(
        adds=tuple(addition for addition in wanted if not present[addition]),
        removes=tuple(addition for addition in had if addition not in wanted and present[addition]),
        ours=tuple(addition for addition in wanted if addition in had or not present[addition]),
    )


def node_patch(node: Node, change: Change, mark: Mark | None) -> Patch | None:
    rewrites_mark = mark != node.mark and not node.mark_is_unreadable
    if not change and not rewrites_mark:
        return None
    metadata: dict[str, Any] = {}
    spec: dict[str, Any] = {}
    if rewrites_mark:
        metadata["annotations"] = {ANNOTATION: mark and mark.to_json()}
    changed = (*change.adds, *change.removes)
    if Addition.CORDON in changed:
        spec["unschedulable"] = Addition.CORDON in change.adds or None
    if Addition.EXCLUSION in changed:
        metadata["labels"] = {EXCLUSION_LABEL: "true" if Addition.EXCLUSION in change.adds else None}
    if Addition.FENCE in changed:
        taints = [taint for taint in node.taints if not _is_our_fence(taint)]
        if Addition.FENCE in change.adds:
            taints.append(_FENCE)
        spec["taints"] = taints or None
    verbs = [_VERBS[addition][addition in change.removes] for addition in changed]
    return Patch(
        node,
        {"metadata": metadata, "spec": spec},
        summary=", ".join(verbs) or ("mark" if mark else "unmark"),
        undoes=not change.adds and (bool(change.removes) or not mark),
    )


def _is_our_fence(taint: dict[str, Any]) -> bool:
    return _FENCE.items() <= taint.items()
