"""`nodetender release`: takes everything of ours out of a cluster, and lists what is not ours to remove."""

import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial

from nodetender.core.model.intent import Level
from nodetender.core.model.mark import ANNOTATION
from nodetender.core.model.objects import AWSMachine, AWSMachinePool, Node
from nodetender.core.steps.cluster_api import NUDGE_ANNOTATION, STATE_LABEL
from nodetender.core.steps.node import change_to, node_patch
from nodetender.errors import Failure, SettingsError
from nodetender.kube import rbac
from nodetender.kube.api import Api
from nodetender.locate.fleet import LiveCluster
from nodetender.settings import OUR_HOOK
from nodetender.settings.model import OUR_LAUNCH_HOOK
from nodetender.sweep.listing import take_inventory
from nodetender_cli import entries, rights, terminal
from nodetender_cli.groups import Group, groups_of, list_groups
from nodetender_cli.handlers import other_handlers
from nodetender_cli.released_pods import give_all_back, released_pods
from nodetender_cli.retry import retry_on_conflict
from nodetender_cli.session import CliSession

REVOKE_SECONDS = 10

_LEASE = {
    "apiVersion": "coordination.k8s.io/v1",
    "kind": "Lease",
    "metadata": {"name": rbac.LEASE_NAME, "namespace": rbac.LEASE_NAMESPACE},
}


def run(arguments: Namespace) -> bool:
    session = CliSession(arguments)
    cluster, *others = session.fleet.clusters.values()
    if others:
        raise SettingsError("release takes one cluster at a time")
    if not arguments.yes:
        _confirm(cluster)

    with terminal.progress(f"Releasing {cluster.name}"):
        # The rights go first: from then on, a function that is still running cannot mark a Node again.
        removed = list(_revoke(session, cluster))
        # Before the uncordon, so that no replacement lands beside the pod that it replaces.
        removed += [f"the release of {pod}: {result}" for pod, result in give_all_back(cluster.api)]
        removed += _unmark(cluster.api)
        # The policies go last, so that no right is ever without its bounds.
        removed += _remove(cluster.api, [_LEASE, *reversed(rbac.admission_policies())])
        left = list(_left_in_cluster(cluster.api))
        try:
            left.extend(_left_in_aws(session, cluster))
        except Failure as failure:
            left.append(f"Perhaps hooks and access entries: {failure}")

    if arguments.json:
        terminal.as_json({"cluster": cluster.name, "removed": removed, "left": left})
        return True
    for heading, lines in (("Removed", removed), ("Left for you", left)):
        terminal.say(terminal.text(f"{heading}:", "bold"))
        for line in lines or ["nothing"]:
            terminal.say(f"  {line}")
    return True


def _confirm(cluster: LiveCluster) -> None:
    marked = _marked(cluster.api)
    for node in marked:
        if node.mark:
            terminal.note(f"{node.name}: {node.mark.says}")
    undone = sum(bool(node.mark) for node in marked)
    terminal.note(
        f"This removes nodetender's rights, admission policies and Lease from {cluster.name}. "
        f"Nodes to undo: {undone}. Pods to give back: {len(released_pods(cluster.api))}."
    )
    print("Type the cluster's name to go on: ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip() != cluster.name:
        raise Failure("not confirmed, so nothing was changed. In a script, pass --yes.")


def _revoke(session: CliSession, cluster: LiveCluster) -> Iterator[str]:
    manifests = rights.every_manifest(session.settings, cluster.config)
    policies = rbac.admission_policies()
    yield from _remove(cluster.api, [one for one in reversed(manifests) if one not in policies])
    # The authorizer reads from a cache, and may also have been told by somebody else's binding.
    give_up = time.monotonic() + REVOKE_SECONDS
    for right in rights.to_patch("nodes", "pods", "pods/status"):
        while rights.is_held(cluster.api, right):
            if time.monotonic() > give_up:
                raise Failure(
                    f"{cluster.name}: the {right.subject['kind']} {right.subject['name']} can still {right}, "
                    "so our writes could come back. Remove the binding that allows it, also from GitOps, and "
                    "run this again."
                )
            time.sleep(0.2)


def _remove(api: Api, manifests: list[rbac.Manifest]) -> list[str]:
    return [rights.title(one) for one in manifests if rights.remove(api, one)]


def _unmark(api: Api) -> Iterator[str]:
    for node in _marked(api):
        yield from retry_on_conflict(partial(_undo, api, node.name))
    for pool in api.all(AWSMachinePool, AWSMachinePool):
        if NUDGE_ANNOTATION in pool.annotations:
            retry_on_conflict(partial(_remove_nudge, api, pool))
            yield f"{NUDGE_ANNOTATION} from AWSMachinePool {pool.key}"


def _undo(api: Api, name: str) -> list[str]:
    node = api.get(Node, name)
    if not node or not node.mark:
        return []
    change = change_to(Level.NONE, node)
    if patch := node_patch(node, change, None):
        api.patch(node, patch.body)
    return [f"{', '.join(['mark', *change.removes])} from Node {name}"]


def _remove_nudge(api: Api, pool: AWSMachinePool) -> None:
    if fresh := api.get(AWSMachinePool, pool.name, pool.namespace):
        api.patch(fresh, {"metadata": {"annotations": {NUDGE_ANNOTATION: None}}})


def _marked(api: Api) -> list[Node]:
    return [node for node in api.all(Node, Node) if ANNOTATION in node.annotations]


def _left_in_cluster(api: Api) -> Iterator[str]:
    for node in _marked(api):
        yield (
            f"Node {node.name} has a mark that cannot be read. See to its cordon and taints, then: "
            f"kubectl annotate node {node.name} {ANNOTATION}-"
        )
    if labelled := sum(STATE_LABEL in machine.labels for machine in api.all(AWSMachine, AWSMachine)):
        yield (
            f"The label {STATE_LABEL}, which Cluster API may also set, on {labelled} of the AWSMachines: "
            f"kubectl label awsmachines --all --all-namespaces {STATE_LABEL}-"
        )


def _hooks_left(session: CliSession, cluster: LiveCluster, groups: list[Group]) -> Iterator[str]:
    """A hook that the settings list was made for something else, which may still be answering it."""
    others = ", ".join(handler.key for _, handler in other_handlers(cluster.api))
    answered = session.settings.hook_names | session.settings.launch_hook_names
    for group in groups:
        for hook in (one.name for one in group.hooks(session.aws) if one.name in answered):
            delete = group.command("delete", hook)
            if hook == OUR_HOOK:
                yield f"A hook, which now holds each instance until it times out: {delete}"
            elif hook == OUR_LAUNCH_HOOK:
                yield f"A launch hook, whose timeout may now end each new instance: {delete}"
            elif others:
                yield f"The hook {hook} of {group.name}. Keep it: {others} is still installed to answer it."
            else:
                yield f"The hook {hook}, which the settings list. If nothing else answers it: {delete}"


def _left_in_aws(session: CliSession, cluster: LiveCluster) -> Iterator[str]:
    aws, config, deployed = session.aws, cluster.config, session.deployed
    instance_ids = take_inventory(cluster, datetime.now(UTC)).instance_ids
    groups = groups_of(cluster.name, instance_ids, list_groups(aws))
    yield from _hooks_left(session, cluster, groups)
    if config.kubeconfig_secret:
        yield f"The secret {config.kubeconfig_secret}, whose token no longer works."
    elif config.endpoint:
        roles = " and ".join(entries.principals(config, deployed).values())
        yield f"aws-iam-authenticator's mapping of {roles}."
    elif config.role_arn or deployed:
        the_stacks = not config.role_arn and not entries.is_in_another_region(config, aws.region)
        for entry in entries.entries(config, aws.region, deployed):
            if not session.sees_in_eks(config) or entry.groups(aws) is not None:
                how = "it goes with the stack" if the_stacks else entry.command("delete")
                yield f"The access entry of {entry.principal}: {how}"
    if deployed and cluster.name in deployed.cluster_names:
        yield (
            f"The stack {deployed.stack} still serves {cluster.name}, and will raise its alarm. "
            "Deploy without the cluster, or destroy the stack."
        )
