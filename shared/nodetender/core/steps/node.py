"""The Node's step: the one patch that brings it to a level, whether that adds things or takes them away."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from nodetender.core.model.actions import PatchNode
from nodetender.core.model.intent import Level
from nodetender.core.model.mark import ANNOTATION, Addition, Mark
from nodetender.core.model.objects import EXCLUSION_LABEL, FENCE_TAINT, Node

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


def level_of(added: Iterable[Addition]) -> Level:
    return max((_FROM_LEVEL[addition] for addition in added), default=Level.NONE)


def node_patch(node: Node, change: Change, mark: Mark | None) -> PatchNode | None:
    """The change and its record are one patch, so that no crash can part them."""
    rewrites_mark = mark != node.mark and not node.mark_is_unreadable
    if not change and not rewrites_mark:
        return None
    body = _body(node, change)
    if rewrites_mark:
        body["metadata"]["annotations"] = {ANNOTATION: mark and mark.to_json()}
    verbs = [_VERBS[one][0] for one in change.adds] + [_VERBS[one][1] for one in change.removes]
    summary = ", ".join(verbs) or ("mark" if mark else "unmark")
    return PatchNode(node, body, summary, adds=change.adds, removes=change.removes, unmarks=not mark)


def _body(node: Node, change: Change) -> dict[str, Any]:
    metadata: dict[str, Any] = {}
    spec: dict[str, Any] = {}
    changed = (*change.adds, *change.removes)
    if Addition.CORDON in changed:
        spec["unschedulable"] = Addition.CORDON in change.adds or None
    if Addition.EXCLUSION in changed:
        metadata["labels"] = {EXCLUSION_LABEL: "true" if Addition.EXCLUSION in change.adds else None}
    if Addition.FENCE in changed:
        others = [taint for taint in node.taints if not _FENCE.items() <= taint.items()]
        spec["taints"] = [*others, _FENCE] if Addition.FENCE in change.adds else others or None
    return {"metadata": metadata, "spec": spec}
