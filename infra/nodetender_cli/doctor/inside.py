"""Checks of what is in a cluster, made with the operator's own access."""

from collections import Counter
from collections.abc import Sequence

from nodetender.core.model.mark import ANNOTATION
from nodetender.core.model.objects import Node
from nodetender.core.model.policy import Mode
from nodetender.locate.fleet import LiveCluster
from nodetender_cli import handlers, terminal
from nodetender_cli.doctor.finding import Check, ok, warn
from nodetender_cli.pause import in_words
from nodetender_cli.session import CliSession


def mode(session: CliSession, cluster: LiveCluster, nodes: Sequence[Node]) -> Check:
    settings, config = session.settings, cluster.config
    modes = Counter(settings.policy_for(config, node.labels).mode for node in nodes)
    words = ", ".join(f"{one} for {count} of {len(nodes)} Nodes" for one, count in modes.items())
    words = words if len(modes) > 1 else next(iter(modes), settings.policy_for(config).mode)
    if pause := cluster.lease().pause:
        yield warn(f"{in_words(pause)}, so no Node is drained", f"nodetender resume {cluster.name}")
    elif Mode.DRY_RUN in (modes or [settings.policy_for(config).mode]):
        yield warn(
            f"{words}: a dry run only logs, and drains nothing",
            "When `nodetender history` shows what you expect, deploy with `mode: act`.",
        )
    else:
        yield ok(words)


def marks(nodes: Sequence[Node]) -> Check:
    for node in nodes:
        if node.mark_is_unreadable:
            yield warn(
                f"the mark of {node.name} is damaged or from a newer release, so it is never undone",
                f"See to its cordon and taints, then: kubectl annotate node {node.name} {ANNOTATION}-",
            )
        elif (progress := node.mark and node.mark.progress) and progress.stuck:
            pods = terminal.some([f"{pod} ({cause})" for pod, cause in progress.blocked.items()])
            yield warn(
                f"the drain of {node.name} is stuck on {pods}",
                "Let the pod go, or move it yourself. `nodetender status` shows who waits for its slot.",
            )
    yield ok(f"{len(nodes)} in all, {sum(bool(node.mark) for node in nodes)} marked")


def other_handlers(session: CliSession, cluster: LiveCluster) -> Check:
    found = handlers.other_handlers(cluster.api)
    acts = any(policy.mode is Mode.ACT for policy in session.settings.policies_in(cluster.config))
    for kind, handler in found:
        if acts:
            yield warn(
                f"{kind} {handler.key} also drains Nodes. That harms no Node, but it awaits no replacement",
                "To finish moving over, uninstall its chart, or: "
                f"kubectl -n {handler.namespace} delete {kind.lower()} {handler.name}",
            )
        else:
            yield ok(f"{kind} {handler.key} drains Nodes. Keep it until the mode is act")
    if not found:
        yield ok("none")
