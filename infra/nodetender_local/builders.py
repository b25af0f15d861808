"""Valid objects with sensible defaults, for `cluster.create`. They also pass the upstream CRDs."""

import hashlib
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from nodetender_local import events
from nodetender_local.identities import REGION
from nodetender_local.kube.client import Object
from nodetender_local.kube.kubelet import running

if TYPE_CHECKING:
    from nodetender_local.aws.cloud import Cloud

Labels = Mapping[str, str]

IMAGE = "ami-0123456789abcdef0"
KUBELET_VERSION = "v1.34.1"
CLUSTER_LABEL = "cluster.x-k8s.io/cluster-name"
_CAPI = "cluster.x-k8s.io/v1beta2"
_CAPA = "infrastructure.cluster.x-k8s.io/v1beta2"


@dataclass(frozen=True)
class Instance:
    """`stack.aws.ec2.launch` makes one that EC2 knows. `Instance()` is one that it does not."""

    id: str = field(default_factory=lambda: f"i-0{secrets.token_hex(8)}")
    address: str = field(default_factory=lambda: "10.{}.{}.{}".format(*secrets.token_bytes(3)))
    zone: str = f"{REGION}a"

    @property
    def provider_id(self) -> str:
        return f"aws:///{self.zone}/{self.id}"

    @property
    def dns_name(self) -> str:
        region = self.zone[:-1]
        domain = "ec2.internal" if region == "us-east-1" else f"{region}.compute.internal"
        return f"ip-{self.address.replace('.', '-')}.{domain}"


def unique(prefix: str) -> str:
    return f"{prefix}-{secrets.token_hex(4)}"


def auto_scaling_group(
    aws: "Cloud",
    *instances: Instance,
    name: str | None = None,
    hooks: tuple[str, ...] = ("nodetender",),
    launch_hooks: tuple[str, ...] = (),
    heartbeat_seconds: int = 300,
    warm_pool: bool = False,
    tags: Labels | None = None,
) -> str:
    """Creates a group of these instances, and returns its name. Those that it launches get its tags."""
    name, client = name or unique("workers"), aws.client("autoscaling")
    client.create_launch_configuration(LaunchConfigurationName=name, ImageId=IMAGE, InstanceType="m5.large")
    transitions = dict.fromkeys(hooks, events.TERMINATING) | dict.fromkeys(launch_hooks, events.LAUNCHING)
    client.create_auto_scaling_group(
        AutoScalingGroupName=name,
        LaunchConfigurationName=name,
        AvailabilityZones=[f"{aws.region}a"],
        MinSize=0,
        MaxSize=len(instances) + 10,
        LifecycleHookSpecificationList=[
            {
                "LifecycleHookName": hook,
                "LifecycleTransition": transition,
                "HeartbeatTimeout": heartbeat_seconds,
            }
            for hook, transition in transitions.items()
        ],
        Tags=[{"Key": key, "Value": value, "PropagateAtLaunch": True} for key, value in (tags or {}).items()],
    )
    client.attach_instances(AutoScalingGroupName=name, InstanceIds=[one.id for one in instances])
    if warm_pool:
        client.put_warm_pool(AutoScalingGroupName=name, InstanceReusePolicy={"ReuseOnScaleIn": True})
    return name


def manifest(api_version: str, kind: str, name: str, **metadata: Any) -> Object:
    """The builders below pass their other keywords on to here: `annotations`, `finalizers` and so on."""
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **metadata}}


def owner(created: Object) -> list[Object]:
    """The `ownerReferences` that make an existing object the controller."""
    identity = {key: created["metadata"][key] for key in ("name", "uid")}
    return [{"apiVersion": created["apiVersion"], "kind": created["kind"], "controller": True, **identity}]


def readiness(ready: bool, since: datetime | None = None) -> Object:
    """A Node's status, for `cluster.patch_status`. One that is not ready has a kubelet that went silent."""
    time = events.timestamp(since or datetime.now(UTC))
    status, reason = ("True", "KubeletReady") if ready else ("Unknown", "NodeStatusUnknown")
    condition = {"type": "Ready", "status": status, "reason": reason}
    return {"conditions": [condition | {"lastHeartbeatTime": time, "lastTransitionTime": time}]}


def node(
    instance: Instance,
    name: str | None = None,
    *,
    ready: bool = True,
    since: datetime | None = None,
    labels: Labels | None = None,
    realistic: bool = False,
    **metadata: Any,
) -> Object:
    """Named after the instance's DNS name by default. `realistic` brings it to about 10 KB."""
    name = name or instance.dns_name
    usual = _machine_labels(instance) | {"kubernetes.io/hostname": name[:63], "kubernetes.io/os": "linux"}
    resources = {"cpu": "2", "memory": "8Gi", "pods": "250"}
    status = readiness(ready, since) | {
        "addresses": [
            {"type": "InternalIP", "address": instance.address},
            {"type": "InternalDNS", "address": instance.dns_name},
        ],
        "capacity": resources,
        "allocatable": resources,
        "nodeInfo": {"kubeletVersion": KUBELET_VERSION},
        "images": [_image(number) for number in range(36 if realistic else 0)],
    }
    head = manifest("v1", "Node", name, labels=usual | dict(labels or {}), **metadata)
    return head | {"spec": {"providerID": instance.provider_id}, "status": status}


def node_claim(
    instance: Instance,
    name: str | None = None,
    *,
    node_name: str | None = None,
    pool: str = "default",
    labels: Labels | None = None,
    **metadata: Any,
) -> Object:
    """No Karpenter runs here, so only a claim with `finalizers` stays around once it is deleted."""
    usual = _machine_labels(instance) | {"karpenter.sh/nodepool": pool, "karpenter.sh/capacity-type": "spot"}
    spec = {
        "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"},
        "requirements": [{"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["spot"]}],
    }
    status = {"providerID": instance.provider_id} | ({"nodeName": node_name} if node_name else {})
    labels = usual | dict(labels or {})
    head = manifest("karpenter.sh/v1", "NodeClaim", name or unique(pool), labels=labels, **metadata)
    return head | {"spec": spec, "status": status}


def karpenter_node(instance: Instance, claim: Object, name: str | None = None, **options: Any) -> Object:
    """The Node of an existing claim, which owns it and lends it its labels."""
    labels = claim["metadata"]["labels"] | options.pop("labels", {})
    return node(instance, name, labels=labels, ownerReferences=owner(claim), **options)


def capi_cluster(name: str, namespace: str = "default", *, paused: bool = False, **metadata: Any) -> Object:
    return manifest(_CAPI, "Cluster", name, namespace=namespace, **metadata) | {"spec": {"paused": paused}}


def aws_machine(
    instance: Instance,
    name: str | None = None,
    namespace: str = "default",
    *,
    cluster: str = "workload",
    labels: Labels | None = None,
    **metadata: Any,
) -> Object:
    labels = {CLUSTER_LABEL: cluster, **(labels or {})}
    spec = {"instanceType": "m5.large", "instanceID": instance.id, "providerID": instance.provider_id}
    name = name or unique("machine")
    head = manifest(_CAPA, "AWSMachine", name, namespace=namespace, labels=labels, **metadata)
    return head | {"spec": spec, "status": {"ready": True, "instanceState": "running"}}


def aws_machine_pool(
    name: str,
    *instances: Instance,
    namespace: str = "default",
    cluster: str = "workload",
    labels: Labels | None = None,
    **metadata: Any,
) -> Object:
    """It goes by the name of its Auto Scaling group."""
    labels = {CLUSTER_LABEL: cluster, **(labels or {})}
    spec = {
        "minSize": 0,
        "maxSize": len(instances) + 10,
        "awsLaunchTemplate": {"instanceType": "m5.large"},
        "providerIDList": [one.provider_id for one in instances],
    }
    members = [{"instanceID": one.id, "version": KUBELET_VERSION} for one in instances]
    head = manifest(_CAPA, "AWSMachinePool", name, namespace=namespace, labels=labels, **metadata)
    return head | {"spec": spec, "status": {"ready": True, "replicas": len(members), "instances": members}}


def namespace(name: str) -> Object:
    return manifest("v1", "Namespace", name)


def pod(
    node_name: str,
    name: str | None = None,
    namespace: str = "default",
    *,
    grace_seconds: int = 30,
    spec: Object | None = None,
    **metadata: Any,
) -> Object:
    """Running and ready from its creation, so that a disruption budget counts it."""
    spec = _pod_spec({"nodeName": node_name, "terminationGracePeriodSeconds": grace_seconds} | (spec or {}))
    head = manifest("v1", "Pod", name or unique("pod"), namespace=namespace, **metadata)
    return head | {"spec": spec, "status": running()}


def disruption_budget(app: str, namespace: str = "default", *, min_available: int | str = 1) -> Object:
    """Named `app`, over the pods labelled `app: app`."""
    spec = {"minAvailable": min_available, "selector": {"matchLabels": {"app": app}}}
    return manifest("policy/v1", "PodDisruptionBudget", app, namespace=namespace) | {"spec": spec}


def service(app: str, namespace: str = "default") -> Object:
    """Named `app`, over the pods labelled `app: app`."""
    spec = {"selector": {"app": app}, "ports": [{"port": 80}]}
    return manifest("v1", "Service", app, namespace=namespace) | {"spec": spec}


def deployment(app: str, replicas: int = 1, namespace: str = "default", **pod_spec: Any) -> Object:
    """Its pods are labelled `app: app`. Keywords, such as `nodeSelector`, go into their spec.

    The keyword `annotations` goes into their metadata.
    """
    return _workload("Deployment", app, namespace, pod_spec, replicas=replicas)


def stateful_set(app: str, replicas: int = 1, namespace: str = "default", **pod_spec: Any) -> Object:
    return _workload("StatefulSet", app, namespace, pod_spec, replicas=replicas, serviceName=app)


def job(app: str, namespace: str = "default", **pod_spec: Any) -> Object:
    """It fails with its first pod, unless that pod was disrupted. It runs until its pod's phase is set."""
    ignore = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}
    template = _template(app, restartPolicy="Never", **pod_spec)
    spec = {"backoffLimit": 0, "podFailurePolicy": {"rules": [ignore]}, "template": template}
    return manifest("batch/v1", "Job", app, namespace=namespace) | {"spec": spec}


def _workload(kind: str, app: str, namespace: str, pod_spec: Object, **spec: Any) -> Object:
    spec |= {"selector": {"matchLabels": {"app": app}}, "template": _template(app, **pod_spec)}
    return manifest("apps/v1", kind, app, namespace=namespace) | {"spec": spec}


def _template(app: str, annotations: Labels | None = None, **pod_spec: Any) -> Object:
    metadata = {"labels": {"app": app}} | ({"annotations": dict(annotations)} if annotations else {})
    return {"metadata": metadata, "spec": _pod_spec(pod_spec)}


def _pod_spec(given: Object) -> Object:
    return {"containers": [{"name": "main", "image": "registry.example/app:1"}]} | given


def _machine_labels(instance: Instance) -> dict[str, str]:
    return {
        "node.kubernetes.io/instance-type": "m5.large",
        "topology.kubernetes.io/region": instance.zone[:-1],
        "topology.kubernetes.io/zone": instance.zone,
    }


def _image(number: int) -> Object:
    # The images that it has pulled are most of a real Node's size.
    name = f"registry.example/platform/services/team-{number}/application"
    digest = hashlib.sha256(name.encode()).hexdigest()
    return {"names": [f"{name}@sha256:{digest}", f"{name}:v1.{number}.0"], "sizeBytes": 50_000_000 + number}
