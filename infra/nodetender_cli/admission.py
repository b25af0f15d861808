"""Finds out whether the admission policies hold in a cluster, by dry runs in the consumer's name."""

from typing import Any

from nodetender.core.model.mark import ANNOTATION
from nodetender.core.model.objects import EXCLUSION_LABEL
from nodetender.errors import Refused
from nodetender.kube import rbac
from nodetender.kube.admission import NODE_POLICY, POD_POLICY, PROBE_POD
from nodetender.kube.api import Api
from nodetender.kube.rbac import Manifest
from nodetender.kube.transport import JSON, Reply
from nodetender_cli import rights
from nodetender_cli.replies import METADATA_LIST, read

WITHOUT_POLICY = (
    "Kubernetes before 1.30 has no admission policies, so the consumer gets no right to patch pods: "
    "none is replaced first, and a deleted one gets no DisruptionTarget."
)
NOT_IN_FORCE_ADVICE = (
    "Check that the API server runs the plugin ValidatingAdmissionPolicy, and that no mutating webhook "
    "refuses the dry run of an eviction. Then run `nodetender grant` again."
)
WEBHOOK_ADVICE = (
    "A mutating webhook probably changes Nodes whenever they are updated. "
    f"Exempt the group {rbac.CONSUMER_GROUP} and the ServiceAccount from it, and grant again."
)

_POLICIES = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies"
_AS_GROUP = {"Impersonate-User": "nodetender-probe", "Impersonate-Group": rbac.CONSUMER_GROUP}
_AS_SERVICE_ACCOUNT = {"Impersonate-User": rbac.SERVICE_ACCOUNT_USER}
_MERGE = "application/merge-patch+json"


def is_served(api: Api) -> bool:
    reply = api.request("GET", _POLICIES, query={"limit": 1}, accept=METADATA_LIST)
    return reply.status != 404 and bool(read(api, reply, "list admission policies"))


def objects(name: str) -> list[Manifest]:
    """The policy of that name, and its binding."""
    return [one for one in rbac.admission_policies() if one["metadata"]["name"] == name]


def differences(api: Api, name: str) -> list[str]:
    """Between a policy with its binding in the cluster, and ours."""
    found = [(one, rights.spec_of(api, one)) for one in objects(name)]
    return [
        f"{rights.title(ours)} {'was changed, or is of another release' if spec else 'is missing'}"
        for ours, spec in found
        if spec != ours["spec"]
    ]


def holds_for_pods(api: Api, *, with_service_account: bool) -> bool:
    path = f"/api/v1/namespaces/default/pods/{PROBE_POD}/eviction"
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": PROBE_POD}}
    subjects = [_AS_GROUP, _AS_SERVICE_ACCOUNT] if with_service_account else [_AS_GROUP]
    return all(is_refusal_by(POD_POLICY, _try(api, "POST", path, eviction, one).message) for one in subjects)


def holds_for_nodes(api: Api) -> bool | None:
    """None if there is no Node to try it on."""
    reply = _try_on_a_node(api, {"metadata": {"labels": {"nodetender.io/probe": "true"}}})
    return is_refusal_by(NODE_POLICY, reply.message) if reply else None


def try_cordon(api: Api) -> Reply | None:
    """None if there is no Node to try it on."""
    metadata = {"labels": {EXCLUSION_LABEL: "true"}, "annotations": {ANNOTATION: "{}"}}
    return _try_on_a_node(api, {"metadata": metadata, "spec": {"unschedulable": True}})


def is_refusal_by(policy: str, message: str) -> bool:
    return f"ValidatingAdmissionPolicy '{policy}'" in message


def _try_on_a_node(api: Api, patch: Any) -> Reply | None:
    listed = api.request("GET", "/api/v1/nodes", query={"limit": 1}, accept=METADATA_LIST)
    for node in read(api, listed, "list Nodes")["items"] or ():
        reply = _try(api, "PATCH", f"/api/v1/nodes/{node['metadata']['name']}", patch, _AS_GROUP)
        return None if reply.status == 404 else reply
    return None


def _try(api: Api, method: str, path: str, body: Any, subject: dict[str, str]) -> Reply:
    content_type = _MERGE if method == "PATCH" else JSON
    try:
        return api.request(
            method, path, body, query={"dryRun": "All"}, content_type=content_type, headers=subject
        )
    except Refused as refused:
        if "impersonate" not in str(refused):
            raise
        raise Refused(
            f"{api.name}: trying the admission policy in the consumer's name takes the right to impersonate"
        ) from refused
