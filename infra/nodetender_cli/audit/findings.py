"""Which fates hurt a workload, and the one change that would cure each."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from nodetender.core.forecast import How
from nodetender.core.model.notices import NOTICE_PERIOD
from nodetender.core.steps.release import REPLACE_FIRST
from nodetender_cli.audit.layout import App
from nodetender_cli.audit.reclaim import Reclaim, Reclaimed

_NOTICE_SECONDS = int(NOTICE_PERIOD.total_seconds())
_SPREAD = "spread its pods over Nodes, with topologySpreadConstraints"


class Harm(StrEnum):
    DARK = "goes-dark"
    PAST_PDB = "past-pdb"
    SHORT_GRACE = "short-grace"


@dataclass(frozen=True)
class Finding:
    kind: str
    workload: str
    harm: Harm
    detail: str
    cure: str
    nodes: list[str] = field(default_factory=list)  # the reclaim of any one of them does it


def findings(reclaims: Iterable[Reclaim]) -> list[Finding]:
    found: dict[tuple[App, Harm], Finding] = {}
    for node, by_app in reclaims:
        for app, pods in by_app.items():
            for harm, detail, cure in _harms(app, pods):
                found.setdefault((app, harm), Finding(app.kind, app.key, harm, detail, cure)).nodes.append(
                    node
                )
    return sorted(found.values(), key=lambda one: (one.workload, one.kind, one.harm))


def _harms(app: App, pods: Sequence[Reclaimed]) -> Iterator[tuple[Harm, str, str]]:
    if _goes_dark(app, pods):
        first = next(one for one in pods if one.pod.example.is_ready)
        why = f" ({first.fate.why})" if app.kind == "Deployment" else ""
        yield Harm.DARK, f"it has no Ready pod until another starts{why}", _cure_darkness(app, first)
    if held := next(
        (one for one in pods if one.fate.fate in (How.DELETED, How.BLOCKED) and one.pod.pdbs), None
    ):
        ends = "is deleted" if held.fate.fate is How.DELETED else "dies with the instance"
        yield Harm.PAST_PDB, f"a pod {ends} although {_pdbs(held)} holds it", _cure_hold(app, held)
    if cut := next((one for one in pods if _grace_given(one) < one.pod.example.grace_seconds), None):
        detail = f"a pod gets {_grace_given(cut)} s of the {cut.pod.example.grace_seconds} s that it asks for"
        yield Harm.SHORT_GRACE, detail, _cure_grace(app, cut)


def _goes_dark(app: App, pods: Sequence[Reclaimed]) -> bool:
    ready = [one.fate for one in pods if one.pod.example.is_ready]
    runs_to_an_end = app.kind == "Job" or pods[0].pod.example.restart_policy != "Always"
    if runs_to_an_end or not ready or len(ready) < app.ready:
        return False
    # A pod that its PDB let go only after a while has outlasted a sibling's replacement, if it has one.
    evicted = [fate for fate in ready if fate.fate is How.EVICTED]
    return not any(fate.replaced_first or (fate.blocked_by and len(ready) > 1) for fate in evicted)


def _grace_given(one: Reclaimed) -> int:
    fate = one.fate
    if fate.fate is How.STAYS:  # as it asked
        return one.pod.example.grace_seconds
    if fate.after_seconds is None or fate.grace_seconds is None:
        return 0
    return max(0, min(fate.grace_seconds, _NOTICE_SECONDS - fate.after_seconds))


def _cure_darkness(app: App, one: Reclaimed) -> str:
    if not one.pod.owner:
        return "run it under a Deployment"
    if app.ready > 1:
        return _SPREAD
    if app.pods > 1:
        return "get another of its pods Ready, on another Node"
    pod, deployment = one.pod.example, one.workload and one.workload.deployment
    if deployment and not pod.mounts_a_claim:
        obstacles = {
            "give it the strategy RollingUpdate, with maxSurge: 1": not deployment.allows_an_extra_pod,
            f"remove its pods' annotation {REPLACE_FIRST}": pod.says(REPLACE_FIRST) == "false",
            "set replace_first: true in the policy": not one.policy.replace_first,
        }
        if len(cures := [cure for cure, applies in obstacles.items() if applies]) == 1:
            return cures[0]
    return "run a second replica, on another Node"


def _cure_hold(app: App, one: Reclaimed) -> str:
    if len(one.pod.pdbs) > 1:
        return "keep only one of those PDBs, since Kubernetes evicts no pod that has two"
    if app.ready < app.pods:
        return "get all of its pods Ready"
    if any(pdb.allowed for pdb in one.pod.pdbs):
        return f"spread the pods of {_pdbs(one)} over Nodes, with topologySpreadConstraints"
    if any(pdb.healthy < pdb.expected for pdb in one.pod.pdbs):
        return f"get all pods of {_pdbs(one)} Ready, also those of other workloads"
    return f"let {_pdbs(one)} allow a disruption, as with maxUnavailable: 1"


def _cure_grace(app: App, one: Reclaimed) -> str:
    if one.fate.blocked_by and one.pod.example.grace_seconds < _NOTICE_SECONDS:
        return _cure_hold(app, one) if one.fate.fate is not How.EVICTED else _SPREAD
    return f"keep it off Spot, whose warning is {_NOTICE_SECONDS} s, or ask for less grace than that"


def _pdbs(one: Reclaimed) -> str:
    return f"PodDisruptionBudget {' and '.join(pdb.name for pdb in one.pod.pdbs)}"
