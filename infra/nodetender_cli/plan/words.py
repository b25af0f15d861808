"""Puts a pass's writes into few words."""

from collections.abc import Iterable, Mapping

from nodetender.core.model.actions import Delete, Heartbeat, PatchNode, PodWrite, Write
from nodetender.core.model.mark import Addition
from nodetender.core.model.objects import Node
from nodetender_cli.terminal import some

_ADDING = {
    Addition.CORDON: "cordon",
    Addition.EXCLUSION: "exclude from load balancers",
    Addition.FENCE: "fence",
}
_REMOVING = {
    Addition.CORDON: "uncordon",
    Addition.EXCLUSION: "include in load balancers",
    Addition.FENCE: "unfence",
}


def in_short(writes: Iterable[Write], refused: Mapping[str, str]) -> list[str]:
    """Gathers the pods, and leaves out the Node's name and the rewriting of its mark."""
    words = []
    pods: dict[str, list[str]] = {}
    for write in writes:
        if not isinstance(write, PodWrite):
            words.append(_plainly(write))
        elif write.pod.key not in refused:
            pods.setdefault(write.verb, []).append(write.pod.key)
    held = {cause: [pod for pod in refused if refused[pod] == cause] for cause in refused.values()}
    words += [f"{verb} {some(names)}" for verb, names in pods.items()]
    words += [f"{some(names)} held by {cause}" for cause, names in held.items()]
    return list(filter(None, dict.fromkeys(words)))


def _plainly(write: Write) -> str:
    match write:
        case PatchNode(adds=adds, removes=removes):
            return ", ".join([*(_ADDING[one] for one in adds), *(_REMOVING[one] for one in removes)])
        case Delete(Node()):
            return "delete the Node"
        case Heartbeat():
            return "send a heartbeat"
    return str(write)
