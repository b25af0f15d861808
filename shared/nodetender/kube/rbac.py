"""The least that the functions need inside a cluster, generated from the settings."""

from typing import Any

from nodetender.core.model.policy import Mode, Policy
from nodetender.kube import admission
from nodetender.settings import AuthMethod, Cluster, Settings

CONSUMER_GROUP = "nodetender"
SWEEP_GROUP = "nodetender-sweep"
SERVICE_ACCOUNT = "nodetender"
TOKEN_SECRET = "nodetender-token"
LEASE_NAMESPACE = "kube-system"
LEASE_NAME = "nodetender"
EVENT_NAMESPACE = "default"  # where Events about cluster-scoped objects belong
KUBELET_LEASE_NAMESPACE = "kube-node-lease"
SERVICE_ACCOUNT_USER = f"system:serviceaccount:{LEASE_NAMESPACE}:{SERVICE_ACCOUNT}"
LABELS = {"app.kubernetes.io/managed-by": "nodetender"}

POD_ROLE = "nodetender-pods"
SWEEP_POD_ROLE = "nodetender-sweep-pods"
KUBELET_ROLE = "nodetender-kubelets"
# Nodes are drained without these roles too.
LOST_WITHOUT = {
    POD_ROLE: "no pod is replaced first, and a deleted pod gets no DisruptionTarget or Event",
    SWEEP_POD_ROLE: "the sweep finds no released pod",
    KUBELET_ROLE: "a Node that is still Ready gets the benefit of the doubt",
}

Manifest = dict[str, Any]

_RBAC = "rbac.authorization.k8s.io"
_ADMISSION = "admissionregistration.k8s.io/v1"
_CAPA = "infrastructure.cluster.x-k8s.io"


def manifests(settings: Settings, cluster: Cluster, *, with_policy: bool = True) -> list[Manifest]:
    """In the order in which to apply them. Without the admission policy, there is no right to patch pods."""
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
    kubelets = [_rule("coordination.k8s.io", "leases", "get")]
    pod_rules, sweep_pod_rules = _pod_rules(in_use, with_policy)

    consumer: list[Manifest] = [{"apiGroup": _RBAC, "kind": "Group", "name": CONSUMER_GROUP}]
    sweep: list[Manifest] = [{"apiGroup": _RBAC, "kind": "Group", "name": SWEEP_GROUP}]
    account = []
    if cluster.auth_method is AuthMethod.KUBECONFIG:
        consumer.append({"kind": "ServiceAccount", "name": SERVICE_ACCOUNT, "namespace": LEASE_NAMESPACE})
        account = _service_account()
    return [
        *(admission_policies() if with_policy else []),
        *account,
        *_grant(CONSUMER_GROUP, None, consumer, [*reads, pools, *(work if in_use else [])]),
        *_grant(CONSUMER_GROUP, LEASE_NAMESPACE, consumer, [_lease("get", "create", "update")]),
        *_grant(CONSUMER_GROUP, EVENT_NAMESPACE, consumer, events if in_use else []),
        *_grant(SWEEP_GROUP, None, sweep, reads),
        *_grant(SWEEP_GROUP, LEASE_NAMESPACE, sweep, [_lease("get")]),
        *_grant(KUBELET_ROLE, KUBELET_LEASE_NAMESPACE, [*consumer, *sweep], kubelets),
        *_grant(SWEEP_POD_ROLE, None, sweep, sweep_pod_rules),
        *_grant(POD_ROLE, None, consumer, pod_rules),
    ]


def admission_policies() -> list[Manifest]:
    """Each with a binding of its own, so that the rules for Nodes can be lifted without those for pods."""
    found = []
    for name, spec in admission.policies(CONSUMER_GROUP, SERVICE_ACCOUNT_USER).items():
        binding = {"policyName": name, "validationActions": ["Deny"]}
        found.append(_object(_ADMISSION, "ValidatingAdmissionPolicy", name, None) | {"spec": spec})
        found.append(_object(_ADMISSION, "ValidatingAdmissionPolicyBinding", name, None) | {"spec": binding})
    return found


def _pod_rules(in_use: list[Policy], with_policy: bool) -> tuple[list[Manifest], list[Manifest]]:
    """What the consumer and the sweep need to replace a pod first, and to stop one cleanly."""
    replaces = with_policy and any(policy.replace_first for policy in in_use)
    deletes = any(policy.delete_at_deadline for policy in in_use)
    consumer = [
        (replaces or deletes, _rule("policy", "poddisruptionbudgets", "list")),
        (replaces or deletes, _rule("events.k8s.io", "events", "create")),
        (replaces, _rule("apps", "replicasets", "get", "list")),
        (replaces, _rule("apps", "deployments", "get")),
        (replaces, _rule("", "pods", "patch")),
        (deletes and with_policy, _rule("", "pods/status", "patch")),
    ]
    sweep = [_rule("", "pods", "list")] if replaces else []
    return [rule for is_needed, rule in consumer if is_needed], sweep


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
