"""The least that the functions need inside a cluster, generated from the settings."""

from typing import Any

from nodetender.core.model.policy import Mode
from nodetender.settings import AuthMethod, Cluster, Settings

CONSUMER_GROUP = "nodetender"
SWEEP_GROUP = "nodetender-sweep"
SERVICE_ACCOUNT = "nodetender"
TOKEN_SECRET = "nodetender-token"
LEASE_NAMESPACE = "kube-system"
LEASE_NAME = "nodetender"
EVENT_NAMESPACE = "default"  # where Events about cluster-scoped objects belong
LABELS = {"app.kubernetes.io/managed-by": "nodetender"}

Manifest = dict[str, Any]

_RBAC = "rbac.authorization.k8s.io"
_CAPA = "infrastructure.cluster.x-k8s.io"


def manifests(settings: Settings, cluster: Cluster) -> list[Manifest]:
    # A dry run needs the rights too: its writes are authorized like real ones, so that a missing one shows.
    in_use = [policy for policy in settings.policies_in(cluster) if policy.mode is not Mode.IGNORE]
    reads = [
        _rule("", "nodes", "get", "list"),
        _rule("karpenter.sh", "nodeclaims", "get", "list"),
        _rule(_CAPA, "awsmachines", "get", "list"),
        _rule("cluster.x-k8s.io", "clusters", "get"),
    ]
    work = [
        _rule("", "nodes", "patch", "delete"),
        _rule("", "pods", "list"),
        _rule("", "pods/eviction", "create"),
        _rule("karpenter.sh", "nodeclaims", "delete"),
        _rule(_CAPA, "awsmachines", "patch"),
        _rule(_CAPA, "awsmachinepools/status", "patch"),
        _rule(_CAPA, "awsmachinepools", "patch"),
    ]
    if any(policy.delete_at_deadline for policy in in_use):
        work.append(_rule("", "pods", "delete"))
    pools = _rule(_CAPA, "awsmachinepools", "get", "list")
    events = [_rule("events.k8s.io", "events", "create")]

    consumer: list[Manifest] = [{"apiGroup": _RBAC, "kind": "Group", "name": CONSUMER_GROUP}]
    sweep: list[Manifest] = [{"apiGroup": _RBAC, "kind": "Group", "name": SWEEP_GROUP}]
    account = []
    if cluster.auth_method is AuthMethod.KUBECONFIG:
        consumer.append({"kind": "ServiceAccount", "name": SERVICE_ACCOUNT, "namespace": LEASE_NAMESPACE})
        account = _service_account()
    return [
        *account,
        *_grant(CONSUMER_GROUP, None, consumer, [*reads, pools, *(work if in_use else [])]),
        *_grant(CONSUMER_GROUP, LEASE_NAMESPACE, consumer, [_lease("get", "create", "update")]),
        *_grant(CONSUMER_GROUP, EVENT_NAMESPACE, consumer, events if in_use else []),
        *_grant(SWEEP_GROUP, None, sweep, reads),
        *_grant(SWEEP_GROUP, LEASE_NAMESPACE, sweep, [_lease("get")]),
    ]


def _rule(group: str, resource: str, *verbs: str) -> Manifest:
    return {"apiGroups": [group], "resources": [resource], "verbs": list(verbs)}


def _lease(*verbs: str) -> Manifest:
    # The Lease is created by a PUT, which unlike a POST can be limited to one name.
    return _rule("coordination.k8s.io", "leases", *verbs) | {"resourceNames": [LEASE_NAME]}


def _grant(
    name: str, namespace: str | None, subjects: list[Manifest], rules: list[Manifest]
) -> list[Manifest]:
    kind = "Role" if namespace else "ClusterRole"
    role = {"apiGroup": _RBAC, "kind": kind, "name": name}
    return [
        _object(f"{_RBAC}/v1", kind, name, namespace) | {"rules": rules},
        _object(f"{_RBAC}/v1", f"{kind}Binding", name, namespace) | {"roleRef": role, "subjects": subjects},
    ]


def _service_account() -> list[Manifest]:
    token = _object("v1", "Secret", TOKEN_SECRET, LEASE_NAMESPACE)
    token["metadata"]["annotations"] = {"kubernetes.io/service-account.name": SERVICE_ACCOUNT}
    return [
        _object("v1", "ServiceAccount", SERVICE_ACCOUNT, LEASE_NAMESPACE),
        token | {"type": "kubernetes.io/service-account-token"},
    ]


def _object(version: str, kind: str, name: str, namespace: str | None) -> Manifest:
    metadata = {"name": name, "labels": dict(LABELS)} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": version, "kind": kind, "metadata": metadata}
