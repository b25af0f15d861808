"""An instance's AWSMachines and AWSMachinePool, which may be in another cluster than its Node."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from nodetender.consumer.apply import Applier, retry_on_conflict
from nodetender.consumer.batch import Batch
from nodetender.consumer.report import Reporter
from nodetender.core.evidence.power import current_state
from nodetender.core.hand_on import why_redelivered
from nodetender.core.mode import run_mode
from nodetender.core.model.objects import AWSMachine, AWSMachinePool, Node
from nodetender.core.model.observed import CAPA_CLUSTER_TAG, GROUP_TAG, Instance, Observed
from nodetender.core.model.policy import Mode
from nodetender.core.model.result import Requeue, Result, RunMode
from nodetender.core.requeue import machines_requeue
from nodetender.core.steps import cluster_api
from nodetender.errors import Failure
from nodetender.locate.fleet import LiveCluster
from nodetender.locate.index import Index, NotYet
from nodetender.locate.locator import Located, Locator, node_names

Target = AWSMachine | AWSMachinePool

MOST_NODES_READ = 300  # of one pool in one pass; those whose version is not listed yet come first


def tend_machines(
    batch: Batch, locator: Locator, located: Located | None, node_mode: Mode, of_node: Result | None
) -> tuple[bool, Requeue | None]:
    """Whether the instance may have any. The mode and the pause of its Node's cluster count for them too."""
    work, reporter = locator.work, Reporter(batch, locator.work)

    def one_pass(cluster: LiveCluster, found: Target, again: bool) -> bool:
        target = cluster.api.get(type(found), found.name, found.namespace) if again else found
        if not target or target.uid != found.uid:
            return True
        result, unfinished = _decide(batch, locator, cluster, target)
        paused = bool(of_node and of_node.mode is RunMode.PAUSED) or cluster.lease().paused
        own_mode = batch.fleet.settings.policy_for(cluster.config, target.labels).mode
        result = replace(result, mode=run_mode(node_mode, own_mode, paused=paused))
        applied = Applier(batch, cluster, work, result).finish()
        reporter.log_pass(Located(cluster, located.node if located else None), result, applied)
        if not applied.is_stale and (why := why_redelivered(result, applied) or unfinished):
            raise Failure(str(why))
        return not applied.is_stale

    locator.read_hints(briefly=False)
    try:
        targets = _find(locator, located)
    except NotYet as wait:
        return True, machines_requeue(work, of_node, None, wait.at, batch.now())
    for cluster, target in targets:
        if (
            isinstance(target, AWSMachine)
            or batch.pools.setdefault(target.uid, work.instance_id) == work.instance_id
        ):
            retry_on_conflict(partial(one_pass, cluster, target))
    if not targets:
        return False, None
    state, _ = current_state(work.notices, Observed(batch.instances.hints(work.instance_id)), batch.now())
    return True, machines_requeue(work, of_node, state, None, batch.now())


def _find(locator: Locator, located: Located | None) -> list[tuple[LiveCluster, Target]]:
    instance, instance_id = locator.instance, locator.work.instance_id
    tags = instance.tags if instance else {}
    since = locator.settled_by()

    def worth_asking(cluster: LiveCluster) -> list[tuple[Index[Any], str]]:
        keys = ((cluster.machines, instance_id), (cluster.pools, tags.get(GROUP_TAG)))
        return [(index, key) for index, key in keys if key and (index.knows(key) or not index.covers(since))]

    def is_the_instances(target: Target) -> bool:
        if isinstance(target, AWSMachine):
            return True
        return bool(instance and cluster_api.is_pool_of(target, instance, locator.fleet.aws.region))

    def look_in(cluster: LiveCluster) -> list[Target]:
        found = (target for index, key in worth_asking(cluster) for target in index.find(key, since))
        return list(filter(is_the_instances, found))

    # CAPA's tag names the workload cluster, so it says that there is a management cluster but not which.
    expected = located and any(key.startswith(CAPA_CLUSTER_TAG) for key in tags)
    problems: list[Failure | NotYet] = []
    for cluster, answer in locator.fleet.ask(
        list(filter(worth_asking, locator.fleet.clusters.values())), look_in
    ):
        if isinstance(answer, NotYet):
            problems.append(answer)
        elif isinstance(answer, Failure):
            locator.unanswered[cluster.name] = answer
            if expected or cluster.machines.knows(instance_id) or (located and located.cluster is cluster):
                problems.append(answer)
        elif answer:
            return [(cluster, target) for target in answer]
    if problems:
        raise problems[0]
    return []


def _decide(
    batch: Batch, locator: Locator, cluster: LiveCluster, target: Target
) -> tuple[Result, Failure | None]:
    """Also gives the failure that leaves the decision incomplete, if there is one."""
    what, work, now = f"{type(target).__name__} {target.key}", locator.work, batch.now()
    rule = "machine" if isinstance(target, AWSMachine) else "pool"
    if why := batch.fleet.why_skipped(cluster, target):
        return Result(f"{what} is skipped: {why}", rule), None
    state, evidence = current_state(work.notices, Observed(batch.instances.state(work.instance_id)), now)
    if isinstance(target, AWSMachine):
        patches = cluster_api.label_machine(target, state)
        return Result(f"{what} follows its instance's state", rule, evidence, tuple(patches)), None
    members = batch.instances.ec2.members_of(target.name)
    versioned = {one.get("instanceID") for one in target.instances if one.get("version")}
    asked = sorted(members, key=lambda member: member.id in versioned)[:MOST_NODES_READ]
    nodes, failure = _nodes_of(locator, asked)
    patches = cluster_api.update_pool(target, {member.id: nodes.get(member.id) for member in members}, now)
    ready = sum(not node.not_ready_since for node in nodes.values())
    why = f"{what} has {len(members)} instances, {ready} Ready"
    why += f" of the {len(asked)} read" if len(asked) < len(members) else ""
    return Result(why, rule, evidence, tuple(patches)), failure


def _nodes_of(locator: Locator, members: list[Instance]) -> tuple[dict[str, Node], Failure | None]:
    """A pool's instances all join one cluster. If that does not answer, the pool is listed without them."""

    def nodes_in(cluster: LiveCluster) -> dict[str, Node]:
        nodes: dict[str, Node] = {}
        for member in members:
            with suppress(NotYet):
                for node in cluster.nodes.find(member.id, locator.since, node_names(cluster, member)):
                    nodes[member.id] = node
        return nodes

    clusters = list(locator.fleet.clusters.values())
    named = {name for member in members for name in member.cluster_names}
    likely = [c for c in clusters if c.name in named or any(c.nodes.knows(member.id) for member in members)]
    failure = None
    for _, answer in locator.fleet.ask(likely or clusters, nodes_in):
        if isinstance(answer, dict) and answer:
            return answer, None
        if isinstance(answer, Failure) and likely:
            failure = answer
    return {}, failure
