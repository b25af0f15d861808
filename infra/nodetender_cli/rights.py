"""Applies, checks and removes the functions' RBAC and admission policies in a cluster."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from nodetender.kube import rbac
from nodetender.kube.api import Api
from nodetender.kube.rbac import Manifest
from nodetender.settings import Cluster, Settings
from nodetender_cli.replies import read

# Without the rest of the object, the ServiceAccount's token never even reaches this process.
_METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"


@dataclass(frozen=True)
class Right:
    subject: Manifest
    verb: str
    group: str
    resource: str
    namespace: str
    name: str
    role: str = ""  # that gives it

    def __str__(self) -> str:
        return f"{self.verb} {self.resource}" + (f" in {self.namespace}" if self.namespace else "")


def to_patch(*resources: str) -> list[Right]:
    """For each subject that the consumer can be."""
    subjects = [
        {"kind": "Group", "name": rbac.CONSUMER_GROUP},
        {"kind": "ServiceAccount", "name": rbac.SERVICE_ACCOUNT, "namespace": rbac.LEASE_NAMESPACE},
    ]
    return [
        Right(subject, "patch", "", resource, "", "") for subject, resource in product(subjects, resources)
    ]


def every_manifest(settings: Settings, cluster: Cluster) -> list[Manifest]:
    """All the objects that a grant can have made, whichever auth method the cluster had then."""
    return rbac.manifests(settings, cluster.model_copy(update={"kubeconfig_secret": "any"}))


def title(manifest: Manifest) -> str:
    metadata = manifest["metadata"]
    return f"{manifest['kind']} {'/'.join(filter(None, [metadata.get('namespace'), metadata['name']]))}"


def apply(api: Api, manifest: Manifest) -> str:
    """Says what changed. Rules and subjects are atomic lists, so a forced apply also takes rights away."""
    before = _metadata(api, manifest)
    reply = api.request(
        "PATCH",
        _path(manifest),
        manifest,
        query={"fieldManager": "nodetender", "force": "true"},
        content_type="application/apply-patch+yaml",
        accept=_METADATA_ONLY,
    )
    after = read(api, reply, f"apply {title(manifest)}")["metadata"]
    if not before:
        return "created"
    return "unchanged" if before["resourceVersion"] == after["resourceVersion"] else "updated"


def exists(api: Api, manifest: Manifest) -> bool:
    return bool(_metadata(api, manifest))


def spec_of(api: Api, manifest: Manifest) -> Any:
    """As it is in the cluster. None if the object is not there."""
    reply = api.request("GET", _path(manifest))
    return None if reply.status == 404 else read(api, reply, f"read {title(manifest)}")["spec"]


def remove(api: Api, manifest: Manifest) -> bool:
    """Whether it was there. Somebody else's object of the same name stays."""
    found = _metadata(api, manifest)
    if not found or not rbac.LABELS.items() <= found.get("labels", {}).items():
        return False
    reply = api.request("DELETE", _path(manifest), {"preconditions": {"uid": found["uid"]}})
    if reply.status != 404:
        read(api, reply, f"delete {title(manifest)}")
    return True


def granted_by(manifests: Sequence[Manifest]) -> Iterator[Right]:
    roles = {title(one): one for one in manifests}
    for binding in (one for one in manifests if "roleRef" in one):
        role = roles[title(binding | {"kind": binding["roleRef"]["kind"]})]
        namespace = binding["metadata"].get("namespace", "")
        for subject, rule in product(binding["subjects"], role["rules"]):
            for verb, group, resource, name in product(
                rule["verbs"], rule["apiGroups"], rule["resources"], rule.get("resourceNames", [""])
            ):
                yield Right(subject, verb, group, resource, namespace, name, role["metadata"]["name"])


def is_held(api: Api, right: Right) -> bool:
    """Asks the cluster's own authorizer, so a right counts however it was given."""
    subject = right.subject
    who = (
        {"groups": [subject["name"]]}
        if subject["kind"] == "Group"
        else {"user": f"system:serviceaccount:{subject['namespace']}:{subject['name']}"}
    )
    resource, _, subresource = right.resource.partition("/")
    what = {
        "verb": right.verb,
        "group": right.group,
        "resource": resource,
        "subresource": subresource,
        "namespace": right.namespace,
        "name": right.name,
    }
    reply = api.request("POST", _REVIEWS, {"spec": who | {"resourceAttributes": what}})
    return bool(read(api, reply, "review the functions' rights")["status"]["allowed"])


def _metadata(api: Api, manifest: Manifest) -> Any:
    reply = api.request("GET", _path(manifest), accept=_METADATA_ONLY)
    return None if reply.status == 404 else read(api, reply, f"read {title(manifest)}")["metadata"]


def _path(manifest: Manifest) -> str:
    version, metadata = manifest["apiVersion"], manifest["metadata"]
    root = f"/apis/{version}" if "/" in version else f"/api/{version}"
    namespace = f"/namespaces/{metadata['namespace']}" if "namespace" in metadata else ""
    plural = f"{manifest['kind'].lower()}s".replace("policys", "policies")
    return f"{root}{namespace}/{plural}/{metadata['name']}"
