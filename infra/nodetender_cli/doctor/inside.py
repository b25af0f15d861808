"""Checks of what is in a cluster, made with the operator's own access."""

from collections import defaultdict
from collections.abc import Callable

from nodetender.core.model.mark import ANNOTATION
from nodetender.kube import rbac
from nodetender.locate.fleet import LiveCluster
from nodetender.sweep.inventory import Inventory
from nodetender_cli import handlers, rights
from nodetender_cli.doctor.finding import Check, fail, ok, warn
from nodetender_cli.groups import Group, groups_of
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


def state(inventory: Inventory) -> Check:
    if pause := inventory.lease.pause:
        yield warn(f"{in_words(pause)}, so no Node is drained", f"nodetender resume {inventory.cluster.name}")
    for node in inventory.troubled_nodes:
        if node.mark_is_unreadable:
            yield warn(
                f"the mark of {node.name} is damaged or from a newer release, so it is never undone",
                f"See to its cordon and taints, then: kubectl annotate node {node.name} {ANNOTATION}-",
            )
    marked = sum(bool(node.mark) for node in inventory.troubled_nodes)
    yield ok(f"{inventory.node_count} in all, {marked} marked")


def hooks(session: CliSession, inventory: Inventory, all_groups: Callable[[], list[Group]]) -> Check:
    groups = groups_of(inventory.cluster.name, inventory.instance_ids, all_groups())
    ours = [group for group in groups if not group.is_drained_by_eks]
    lacking = [group for group in ours if not group.hooks(session.aws, session.settings.hook_names)]
    for group in lacking:
        yield warn(
            f"{group.name} lacks our hook, so a scale-in is not drained first", group.how_to_add_hook()
        )
    if not lacking:
        yield ok(f"on every Auto Scaling group ({len(ours)})" if ours else "no Auto Scaling group needs one")


def other_handlers(cluster: LiveCluster) -> Check:
    found = handlers.other_handlers(cluster.api)
    for kind, handler in found:
        yield warn(
            f"{kind} {handler.key} also drains Nodes",
            "Keep `mode: dry-run` while both run. To move over, uninstall its chart, or: "
            f"kubectl -n {handler.namespace} delete {kind.lower()} {handler.name}",
        )
    if not found:
        yield ok("none")
