"""The ValidatingAdmissionPolicies that hold the consumer to its own fields.

RBAC cannot name a field, and a right to patch a pod is a right to change its image. Each policy lists the
keys that a write changes and allows only ours, so a field that Kubernetes adds later is closed too.
"""

from typing import Any

from nodetender.core.model.mark import ANNOTATION as MARK_ANNOTATION
from nodetender.core.model.objects import EXCLUSION_LABEL, FENCE_TAINT
from nodetender.core.model.workloads import (
    DO_NOT_DISRUPT,
    HASH_LABEL,
    HOLDS_KARPENTER,
    RECORD_ANNOTATION,
    RELEASED_LABEL,
)

POD_POLICY = "nodetender-pods"
NODE_POLICY = "nodetender-nodes"
# An API server takes a new policy up after a while, and shows nowhere that it has. So the pod policy also
# refuses the eviction of this name, which no pod can have, and `grant` and `doctor` try that.
PROBE_POD = "nodetender:probe"

Spec = dict[str, Any]

# The API server keeps these itself. Labels and annotations have rules of their own.
_OPEN_METADATA = ["generation", "managedFields", "resourceVersion", "labels", "annotations"]


def policies(group: str, username: str) -> dict[str, Spec]:
    """By name. They hold whoever is in the group, and that user."""
    is_consumer = (
        f"{group!r} in request.userInfo.?groups.orValue([]) || "
        f"request.userInfo.?username.orValue('') == {username!r}"
    )
    return {POD_POLICY: _pod_policy(is_consumer), NODE_POLICY: _node_policy(is_consumer)}


def _pod_policy(is_consumer: str) -> Spec:
    def hash_of(pod: str) -> str:
        return f"{pod}.metadata.?labels[?{HASH_LABEL!r}].or({pod}.metadata.?labels[?{RELEASED_LABEL!r}])"

    def has(pod: str, section: str, key: str) -> str:
        return f"{pod}.metadata.?{section}[?{key!r}].hasValue()"

    def holds(pod: str) -> str:
        return (
            f"{pod}.metadata.?annotations[?{RECORD_ANNOTATION!r}].orValue('').contains({HOLDS_KARPENTER!r})"
        )

    is_released = has("object", "labels", RELEASED_LABEL)
    was_annotated = has("oldObject", "annotations", DO_NOT_DISRUPT)
    rules = {
        "this is a probe, and the policy is in force": "request.operation == 'UPDATE'",
        "a pod's spec must stay as it is": "object.spec == oldObject.spec",
        **_only("metadata", _OPEN_METADATA),
        **_only("metadata.labels", [HASH_LABEL, RELEASED_LABEL]),
        **_only("metadata.annotations", [RECORD_ANNOTATION, DO_NOT_DISRUPT]),
        **_only("status", ["conditions"]),
        **_only_entry("status.conditions", "type", "DisruptionTarget"),
        # With another hash, the pod would join another ReplicaSet.
        f"the hash may only move between {HASH_LABEL} and {RELEASED_LABEL}": (
            f"variables.labels == [] || ({hash_of('object')} == {hash_of('oldObject')} && "
            f"!({is_released} && {has('object', 'labels', HASH_LABEL)}))"
        ),
        f"{DO_NOT_DISRUPT} may be added only to a released pod, and only with a record that says so": (
            f"!({DO_NOT_DISRUPT!r} in variables.annotations) || {was_annotated} || "
            f"({is_released} && {holds('object')})"
        ),
        f"somebody else's {DO_NOT_DISRUPT} must stay theirs": (
            f"!{was_annotated} || {holds('oldObject')} || "
            f"!({DO_NOT_DISRUPT!r} in variables.annotations || {holds('object')})"
        ),
    }
    # A write to the status can change labels and annotations too.
    matched = [
        _requests("UPDATE", "pods", "pods/status"),
        _requests("CREATE", "pods/eviction") | {"resourceNames": [PROBE_POD]},
    ]
    return _policy(is_consumer, matched, "status", rules)


def _node_policy(is_consumer: str) -> Spec:
    rules = {
        **_only("metadata", _OPEN_METADATA),
        **_only("metadata.labels", [EXCLUSION_LABEL]),
        **_only("metadata.annotations", [MARK_ANNOTATION]),
        **_only("spec", ["unschedulable", "taints"]),
        **_only_entry("spec.taints", "key", FENCE_TAINT),
    }
    return _policy(is_consumer, [_requests("UPDATE", "nodes")], "spec", rules)


def _policy(is_consumer: str, matched: list[Spec], section: str, rules: dict[str, str]) -> Spec:
    """`rules` are CEL, by the message with which each refuses."""
    sections = ["metadata", "metadata.labels", "metadata.annotations", section]
    # Defaults are spelled out, so that a policy read back from a cluster equals this one.
    everywhere = {"matchPolicy": "Equivalent", "namespaceSelector": {}, "objectSelector": {}}
    return {
        "failurePolicy": "Fail",
        "matchConstraints": everywhere | {"resourceRules": matched},
        "matchConditions": [{"name": "is-consumer", "expression": is_consumer}],
        "variables": [{"name": _last(path), "expression": _changed_keys(path)} for path in sections],
        "validations": [
            {"message": message, "expression": rule, "reason": "Forbidden"} for message, rule in rules.items()
        ],
    }


def _requests(operation: str, *resources: str) -> Spec:
    core = {"apiGroups": [""], "apiVersions": ["v1"], "scope": "*"}
    return core | {"operations": [operation], "resources": list(resources)}


def _only(path: str, keys: list[str]) -> dict[str, str]:
    return {f"of {path}, only {', '.join(keys)} may change": f"variables.{_last(path)}.all(k, k in {keys})"}


def _only_entry(path: str, field: str, ours: str) -> dict[str, str]:
    new, old = (f"{value}.filter(x, x.{field} != {ours!r})" for value in _new_and_old(path, "[]"))
    return {f"of {path}, only {ours} may change": f"{new} == {old}"}


def _changed_keys(path: str) -> str:
    new, old = _new_and_old(path, "{}")
    return f"{new}.filter(k, !(k in {old}) || {new}[k] != {old}[k]) + {old}.filter(k, !(k in {new}))"


def _new_and_old(path: str, empty: str) -> list[str]:
    # CEL walks the fields of an object only once `dyn` has hidden its type.
    return [f"dyn({one}).?{path}.orValue({empty})" for one in ("object", "oldObject")]


def _last(path: str) -> str:
    return path.rpartition(".")[2]
