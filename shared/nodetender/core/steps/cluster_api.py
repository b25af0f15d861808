"""The steps for Cluster API's objects. They only prompt its controller, which asks EC2 for itself."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from nodetender.core.model.actions import Patch
from nodetender.core.model.kinds import Kind
from nodetender.core.model.objects import (
    AWSMachine,
    AWSMachinePool,
    CapiCluster,
    Node,
    Object,
    instance_id_in,
)
from nodetender.core.model.observed import CAPA_CLUSTER_TAG, GROUP_TAG, Instance

STATE_LABEL = "ec2-instance-state"
CLUSTER_LABEL = "cluster.x-k8s.io/cluster-name"
NUDGE_ANNOTATION = "nodetender.io/instances"

_PAUSED = "cluster.x-k8s.io/paused"
_TEMPLATE_TAG = "aws:ec2launchtemplate:id"


def skipped(target: Object, owner: CapiCluster | None, watch_filter: str | None) -> str | None:
    """Why this machine or pool must not be written to, if so."""
    if target.deletion:
        return "it is being deleted"
    if _PAUSED in target.annotations or (owner and (owner.paused or _PAUSED in owner.annotations)):
        return "it is paused"
    if watch_filter and target.labels.get("cluster.x-k8s.io/watch-filter") != watch_filter:
        return "it fails the watch filter"
    return None


def label_machine(machine: AWSMachine, state: Kind | None) -> list[Patch]:
    # Nothing follows `terminated`, whatever a stale answer from EC2 says.
    if not state or machine.labels.get(STATE_LABEL) in (state, Kind.TERMINATED):
        return []
    return [Patch(machine, {"metadata": {"labels": {STATE_LABEL: state}}}, f"label as {state}")]


def has_changed_unnoticed(machine: AWSMachine, state: Kind) -> bool:
    return bool(label_machine(machine, state)) and (
        STATE_LABEL in machine.labels or (machine.state or Kind.RUNNING) != state
    )


def is_pool_of(pool: AWSMachinePool, instance: Instance, region: str) -> bool:
    """A pool has its group's name, but so may a pool in another account or Region."""
    if pool.name != instance.tags.get(GROUP_TAG):
        return False
    if instance.id in map(instance_id_in, pool.provider_ids):
        return True
    if pool.launch_template_id and _TEMPLATE_TAG in instance.tags:
        return pool.launch_template_id == instance.tags[_TEMPLATE_TAG]
    # Without proof, names must do. EKS instances carry the EKS name, by default namespace_name-control-plane.
    tagged = [key.removeprefix(CAPA_CLUSTER_TAG) for key in instance.tags if key.startswith(CAPA_CLUSTER_TAG)]
    cluster = pool.labels.get(CLUSTER_LABEL)
    names = (cluster, f"{pool.namespace}_{cluster}", f"{pool.namespace}_{cluster}-control-plane")
    same_cluster = not (cluster and tagged) or any(name in tagged for name in names)
    return same_cluster and (not pool.group_arn.startswith("arn:") or f":{region}:" in pool.group_arn)


def update_pool(pool: AWSMachinePool, members: Mapping[str, Node | None], now: datetime) -> list[Patch]:
    known = {item.get("instanceID", ""): item.get("version", "") for item in pool.instances}
    versions = {
        id: (node and node.kubelet_version) or known.get(id, "") for id, node in sorted(members.items())
    }
    digest = hashlib.sha256(" ".join(versions).encode()).hexdigest()[:12]
    nudge = Patch(
        pool, {"metadata": {"annotations": {NUDGE_ANNOTATION: f"{digest} {now.isoformat()}"}}}, "nudge"
    )
    if versions != known:
        instances = [{"instanceID": id} | ({"version": v} if v else {}) for id, v in versions.items()]
        # The controller ignores a change of status alone.
        listing = Patch(pool, {"status": {"instances": instances}}, "list the instances of", "status")
        return [listing, replace(nudge, needs=(listing,))]
    # We may have crashed between those two writes.
    controller_lags = pool.provider_ids and set(map(instance_id_in, pool.provider_ids)) != set(members)
    nudged = pool.annotations.get(NUDGE_ANNOTATION, "").startswith(digest)
    return [nudge] if controller_lags and not nudged else []
