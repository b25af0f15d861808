"""The few verbs that we use, for every kind that we know."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, Generic, TypeVar
from urllib.parse import quote

from pydantic import AliasPath, BaseModel, Field, ValidationError

from nodetender.core.model.objects import (
    AWSMachine,
    AWSMachinePool,
    CapiCluster,
    Hosted,
    KubeletLease,
    Lease,
    Named,
    Node,
    NodeClaim,
    Object,
)
from nodetender.core.model.pods import Pod, PodDisruptionBudget
from nodetender.core.model.requests import KubeEvent
from nodetender.core.model.workloads import Deployment, ReplicaSet
from nodetender.errors import Conflict, Failure, Refused
from nodetender.kube import rbac
from nodetender.kube.reply import Reply
from nodetender.kube.transport import Transport

T = TypeVar("T", bound=BaseModel)
Listed = TypeVar("Listed", bound=Named)

PAGE = 500
LIST_SECONDS = 15

_CORE = "/api/v1"
_CAPA = "/apis/infrastructure.cluster.x-k8s.io/v1beta2"
_KINDS: dict[type, tuple[str, str]] = {
    Node: (_CORE, "nodes"),
    Pod: (_CORE, "pods"),
    ReplicaSet: ("/apis/apps/v1", "replicasets"),
    Deployment: ("/apis/apps/v1", "deployments"),
    PodDisruptionBudget: ("/apis/policy/v1", "poddisruptionbudgets"),
    NodeClaim: ("/apis/karpenter.sh/v1", "nodeclaims"),
    AWSMachine: (_CAPA, "awsmachines"),
    AWSMachinePool: (_CAPA, "awsmachinepools"),
    CapiCluster: ("/apis/cluster.x-k8s.io/v1beta2", "clusters"),
}
_LEASE = f"/apis/coordination.k8s.io/v1/namespaces/{rbac.LEASE_NAMESPACE}/leases/{rbac.LEASE_NAME}"
_KUBELET_LEASES = f"/apis/coordination.k8s.io/v1/namespaces/{rbac.KUBELET_LEASE_NAMESPACE}/leases"
_TABLE = "application/json;as=Table;g=meta.k8s.io;v=v1"
_METADATA = (
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"  # spares a whole Node
)


class Page(BaseModel, Generic[T]):
    items: list[T]
    more: str = Field("", validation_alias=AliasPath("metadata", "continue"))
    remaining: int = Field(0, validation_alias=AliasPath("metadata", "remainingItemCount"))


class Api(Transport):
    """A cluster without the Karpenter or Cluster API kinds has none of their objects, which is normal."""

    def get(self, kind: type[T], name: str, namespace: str = "") -> T | None:
        reply = self.request("GET", _path(kind, namespace, name))
        if kind is CapiCluster and reply.status == 404 and not reply.problem:
            # Cluster API serves v1beta2 only from 1.11 on.
            reply = self.request("GET", _path(kind, namespace, name).replace("v1beta2", "v1beta1", 1))
        if reply.status == 404 and (reply.problem or _is_optional(kind)):
            return None
        return self._read(kind, reply, f"read {kind.__name__} {name}")

    def all(
        self, kind: type[Named], as_: type[Listed], namespace: str = "", **query: Any
    ) -> Iterator[Listed]:
        """Every object of a kind, a page at a time so that memory stays flat, with the fields of `as_`."""
        query, model = {"limit": PAGE} | query, _page_of(as_)
        while True:
            reply = self.page(_path(kind, namespace), query)
            if reply.status == 404 and _is_optional(kind):
                return
            page = self._read(model, reply, f"list {kind.__name__}s")
            yield from page.items
            if not page.more:
                return
            query.pop("resourceVersion", None)
            query["continue"] = page.more

    def page(self, path: str, query: Mapping[str, Any]) -> Reply:
        return self.request("GET", path, query=query, read_seconds=LIST_SECONDS)

    def hosted(self, kind: type[Hosted]) -> Iterator[Hosted]:
        """Which instance each object of a kind stands for, by the cheapest list that says."""
        if kind is not NodeClaim:
            return self.all(kind, Hosted)
        rows = self._table(kind)
        if all("ID" in row for row in rows):
            return (Hosted(name=row["Name"], provider_id=row["ID"]) for row in rows)
        return self.all(kind, NodeClaim)

    def replica_counts(self, namespace: str) -> dict[str, int]:
        """How many pods each ReplicaSet wants, by name."""
        return {row["Name"]: row["Desired"] for row in self._table(ReplicaSet, namespace)}

    def pods_on(self, node: Node, *, cached: bool) -> tuple[Pod, ...]:
        """The API server's cache is indexed by Node. Without it, every pod in the cluster may be read."""
        from_cache = {"resourceVersion": 0} if cached else {}
        name = re.sub(r"[\\,=]", r"\\\g<0>", node.name)
        return tuple(self.all(Pod, Pod, "", fieldSelector=f"spec.nodeName={name}", **from_cache))

    def node_count(self) -> int:
        page = self._read(
            _page_of(Named), self.request("GET", _path(Node), query={"limit": 1}), "count Nodes"
        )
        return len(page.items) + page.remaining

    def lease(self) -> Lease:
        reply = self.request("GET", _LEASE)
        return (
            Lease() if reply.status == 404 and reply.problem else self._read(Lease, reply, "read the Lease")
        )

    def kubelet_lease(self, node: Node) -> KubeletLease | None:
        """None if the cluster's RBAC does not let us read it."""
        try:
            reply = self.request("GET", f"{_KUBELET_LEASES}/{quote(node.name, safe='')}")
        except Refused:
            return None
        return (
            KubeletLease()
            if reply.status == 404 and reply.problem
            else self._read(KubeletLease, reply, "read a kubelet's Lease")
        )

    def put_lease(self, lease: Lease, *, dry_run: bool = False) -> None:
        metadata = {
            "name": rbac.LEASE_NAME,
            "labels": rbac.LABELS,
            "annotations": lease.annotations,
            "resourceVersion": lease.version,
        }
        body = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata}
        reply = self.request("PUT", _LEASE, body, query=_dry(dry_run))
        # Without a version, a PUT creates the Lease, or is invalid if somebody else just has.
        if reply.status == 409 or (reply.status == 422 and not lease.version):
            raise Conflict(f"{self.name}: the Lease keeps changing")
        self._check(reply, "write the Lease")

    def patch(
        self,
        target: Object,
        body: dict[str, Any],
        *,
        subresource: str = "",
        strategic: bool = False,
        dry_run: bool = False,
    ) -> Object:
        """Applies only to the version of `target` that was read. Gives the new version."""
        guarded = body | {"metadata": body.get("metadata", {}) | {"resourceVersion": target.version}}
        path = _path_of(target) + (f"/{subresource}" if subresource else "")
        reply = self.request(
            "PATCH",
            path,
            guarded,
            query=_dry(dry_run),
            content_type=f"application/{'strategic-' if strategic else ''}merge-patch+json",
            accept=_METADATA,
        )
        what = f"{type(target).__name__} {target.key}"
        if reply.is_stale:
            raise Conflict(f"{self.name}: {what} keeps changing")
        self._check(reply, f"patch {what}")
        return target.model_copy(update={"version": self._read(_Version, reply, f"patch {what}").version})

    def delete(self, target: Object, *, grace_seconds: int | None = None, dry_run: bool = False) -> None:
        options = _options(target, dry_run) | {
            "propagationPolicy": "Background",
            "gracePeriodSeconds": grace_seconds,
        }
        reply = self.request("DELETE", _path_of(target), options)
        if not reply.is_stale:
            self._check(reply, f"delete {type(target).__name__} {target.key}")

    def evict(self, pod: Pod, *, dry_run: bool = False) -> str | None:
        """What refused the eviction, if anything did."""
        body = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": _options(pod, dry_run),
        }
        reply = self.request("POST", f"{_path_of(pod)}/eviction", body, query=_dry(dry_run))
        if reply.is_denial:
            return reply.message
        if reply.ok or reply.is_stale or reply.cause("NamespaceTerminating") is not None:
            return None
        budget = re.search(r"disruption budget (\S+)", reply.cause("DisruptionBudget") or "")
        return f"PodDisruptionBudget {budget[1]}" if budget else reply.message

    def announce(self, event: KubeEvent, name: str, *, dry_run: bool = False) -> None:
        body = {
            "metadata": {"name": name},
            "eventTime": event.time.isoformat(timespec="microseconds"),
            "type": "Warning" if event.warning else "Normal",
            "reason": event.reason,
            "action": event.reason,
            "note": event.note,
            "reportingController": "nodetender",
            "reportingInstance": "nodetender",
            "regarding": {
                "apiVersion": "karpenter.sh/v1" if event.kind == "NodeClaim" else "v1",
                "kind": event.kind,
                "name": event.name,
                "namespace": event.namespace or None,
                "uid": event.uid,
            },
        }
        namespace = quote(event.namespace or rbac.EVENT_NAMESPACE, safe="")
        reply = self.request(
            "POST", f"/apis/events.k8s.io/v1/namespaces/{namespace}/events", body, query=_dry(dry_run)
        )
        if reply.status != 409:
            self._check(reply, "post an Event")

    def _table(self, kind: type, namespace: str = "") -> list[dict[str, Any]]:
        """The columns that `kubectl get -o wide` shows, from the API server's cache."""
        path, query = _path(kind, namespace), {"includeObject": "None", "resourceVersion": 0}
        reply = self.request("GET", path, query=query, accept=_TABLE, read_seconds=LIST_SECONDS)
        if reply.status == 404:
            return []
        table = self._read(_Table, reply, f"list {kind.__name__}s")
        columns = [column["name"] for column in table.columns]
        return [dict(zip(columns, row.cells, strict=False)) for row in table.rows or ()]

    def _check(self, reply: Reply, doing: str) -> None:
        if not reply.ok:
            raise self.unexpected(doing, reply)

    def _read(self, model: type[T], reply: Reply, doing: str) -> T:
        self._check(reply, doing)
        try:
            return model.model_validate_json(reply.data)
        except ValidationError as invalid:
            error = invalid.errors(include_input=False)[0]
            raise Failure(
                f"{self.name}: could not {doing}: {json.dumps(error['loc'])}: {error['msg']}"
            ) from None


class _Version(BaseModel):
    version: str = Field(validation_alias=AliasPath("metadata", "resourceVersion"))


class _Row(BaseModel):
    cells: list[Any]


class _Table(BaseModel):
    columns: list[dict[str, Any]] = Field(validation_alias="columnDefinitions")
    rows: list[_Row] | None = None


@cache
def _page_of(model: type[T]) -> type[Page[T]]:
    return Page[model]  # type: ignore[valid-type]


def _path(kind: type, namespace: str = "", name: str = "") -> str:
    prefix, plural = _KINDS[kind]
    parts = [*(["namespaces", namespace] if namespace else []), plural, *([name] if name else [])]
    return "/".join([prefix, *(quote(part, safe="") for part in parts)])


def _path_of(target: Object) -> str:
    return _path(type(target), target.namespace, target.name)


def _is_optional(kind: type) -> bool:
    return _KINDS[kind][0] != _CORE


def _options(target: Object, dry_run: bool) -> dict[str, Any]:
    # A replacement can reuse a name, so only the UID says which object we saw. When a delete has a body,
    # the API server reads dryRun from there and not from the query.
    return {"preconditions": {"uid": target.uid}} | ({"dryRun": ["All"]} if dry_run else {})


def _dry(dry_run: bool) -> dict[str, str]:
    return {"dryRun": "All"} if dry_run else {}
