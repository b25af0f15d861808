"""Checks of what is in a cluster, made with the operator's own access."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from nodetender.core.model.mark import ANNOTATION
from nodetender.core.model.objects import Node
from nodetender.core.model.policy import Mode
from nodetender.kube import rbac
from nodetender.locate.fleet import LiveCluster
from nodetender_cli import handlers, rights
from nodetender_cli.doctor.finding import Check, fail, ok, warn
from nodetender_cli.pause import in_words
from nodetender_cli.session import CliSession


def rbac_rights(session: CliSession, cluster: LiveCluster) -> Check:
    needed = list(rights.granted_by(rbac.manifests(session.settings, cluster.config)))
    missing = defaultdict(list)
    for right in needed:
        if not rights.is_held(cluster.api, right):
            missing[f"{right.subject['kind']} {right.subject['name']}"].append(str(right))
    if not missing:
        yield ok(f"all {len(needed)} rights are held")
        return
    printing = f"nodetender grant --print --cluster {cluster.name}{session.same_settings}"
    fixes = [f"Run `nodetender grant`, or apply what `{printing}` prints."]
    if not session.knows_settings:
        fixes.append("If the stack has a settings file, pass it with --config: it may need fewer rights.")
    if sum(map(len, missing.values())) == len(needed):
        yield fail("nothing is granted", *fixes)
    else:
        yield fail("; ".join(f"{who} may not {', '.join(what)}" for who, what in missing.items()), *fixes)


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
    yield ok(f"{len(nodes)} in all, {sum(bool(node.mark) for node in nodes)} marked")


def other_handlers(session: CliSession, cluster: LiveCluster) -> Check:
    found = handlers.other_handlers(cluster.api)
    acts = any(policy.mode is Mode.ACT for policy in session.settings.policies_in(cluster.config))
    for kind, handler in found:
        if acts:
            yield warn(
                f"{kind} {handler.key} also drains Nodes. That harms no Node, but it does not wait as we do",
                "To finish moving over, uninstall its chart, or: "
                f"kubectl -n {handler.namespace} delete {kind.lower()} {handler.name}",
            )
        else:
            yield ok(f"{kind} {handler.key} drains Nodes. Keep it until the mode is act")
    if not found:
        yield ok("none")
