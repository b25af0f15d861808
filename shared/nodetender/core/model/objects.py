"""The few fields that we read of each Kubernetes kind, parsed straight from the API server's JSON."""

import re
from collections.abc import Iterable
from datetime import datetime
from functools import cached_property
from typing import Any

from pydantic import AliasPath, Field, ValidationError

from nodetender.core.model.mark import ANNOTATION, Mark
from nodetender.core.model.pause import Pause
from nodetender.core.model.slot import Slot
from nodetender.core.model.values import INSTANCE_ID, Value

EXCLUSION_LABEL = "node.kubernetes.io/exclude-from-external-load-balancers"
FENCE_TAINT = "node.kubernetes.io/out-of-service"
PAUSED_ANNOTATION = "nodetender.io/paused"
SLOT_PREFIX = "slot.nodetender.io/"

_PROVIDER_ID = re.compile(rf"(?:aws://(?:.*/)?)?({INSTANCE_ID})")


def instance_id_in(provider_id: str | None) -> str | None:
    """Fargate, hybrid and HyperPod ids give None, even those that contain an instance id."""
    match = _PROVIDER_ID.fullmatch(provider_id or "")
    return match[1] if match else None


class Owner(Value):
    kind: str
    name: str
    uid: str = ""
    controller: bool | None = None


class Named(Value):
    name: str = Field(validation_alias=AliasPath("metadata", "name"))
    namespace: str = Field("", validation_alias=AliasPath("metadata", "namespace"))

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


class Object(Named):
    uid: str = Field(validation_alias=AliasPath("metadata", "uid"))
    version: str = Field(validation_alias=AliasPath("metadata", "resourceVersion"))
    created: datetime = Field(validation_alias=AliasPath("metadata", "creationTimestamp"))
    deletion: datetime | None = Field(None, validation_alias=AliasPath("metadata", "deletionTimestamp"))
    labels: dict[str, str] = Field(default_factory=dict, validation_alias=AliasPath("metadata", "labels"))
    annotations: dict[str, str] = Field(
        default_factory=dict, validation_alias=AliasPath("metadata", "annotations")
    )
    owners: tuple[Owner, ...] = Field((), validation_alias=AliasPath("metadata", "ownerReferences"))

    @property
    def controller(self) -> Owner | None:
        return next((owner for owner in self.owners if owner.controller), None)

    def says(self, annotation: str) -> str:
        """Its value, as people may type it. Empty if there is none."""
        return self.annotations.get(annotation, "").strip().lower()


class Hosted(Named):
    """An object that stands for an instance, with just enough of it to say which."""

    provider_id: str | None = Field(None, validation_alias=AliasPath("spec", "providerID"))
    spec_instance_id: str | None = Field(None, validation_alias=AliasPath("spec", "instanceID"))

    @property
    def instance_id(self) -> str | None:
        return instance_id_in(self.spec_instance_id) or instance_id_in(self.provider_id)


class Condition(Value):
    type: str
    status: str
    reason: str = ""
    since: datetime | None = Field(None, alias="lastTransitionTime")


class Node(Object, Hosted):
    finalizers: tuple[str, ...] = Field((), validation_alias=AliasPath("metadata", "finalizers"))
    cordoned: bool = Field(False, validation_alias=AliasPath("spec", "unschedulable"))
    # Kept whole, because a patch replaces the list.
    taints: tuple[dict[str, Any], ...] = Field((), validation_alias=AliasPath("spec", "taints"))
    conditions: tuple[Condition, ...] = Field((), validation_alias=AliasPath("status", "conditions"))
    volumes: tuple[Any, ...] = Field((), validation_alias=AliasPath("status", "volumesAttached"))
    kubelet_version: str = Field("", validation_alias=AliasPath("status", "nodeInfo", "kubeletVersion"))

    def has_taint(self, key: str) -> bool:
        return any(taint["key"] == key for taint in self.taints)

    @property
    def is_disrupted_by_karpenter(self) -> bool:
        return self.has_taint("karpenter.sh/disrupted")

    @property
    def _ready(self) -> Condition | None:
        return next((condition for condition in self.conditions if condition.type == "Ready"), None)

    @property
    def not_ready_since(self) -> datetime | None:
        ready = self._ready
        return None if ready and ready.status == "True" else (ready and ready.since) or self.created

    @property
    def ready_since(self) -> datetime | None:
        return None if self.not_ready_since else (self._ready and self._ready.since) or self.created

    @property
    def claim_names(self) -> tuple[str, ...]:
        return tuple(owner.name for owner in self.owners if owner.kind == "NodeClaim")

    @property
    def is_control_plane(self) -> bool:
        roles = ("control-plane", "master", "etcd")
        return any(f"node-role.kubernetes.io/{role}" in self.labels for role in roles)

    @cached_property
    def mark(self) -> Mark | None:
        if ANNOTATION not in self.annotations:
            return None
        try:
            mark = Mark.model_validate_json(self.annotations[ANNOTATION])
        except ValidationError:
            return None
        # A Node restored from a backup can bring another instance's mark.
        return mark if mark.instance_id == self.instance_id else None

    @property
    def mark_is_unreadable(self) -> bool:
        return ANNOTATION in self.annotations and not self.mark


def current_node(nodes: Iterable[Node]) -> Node | None:
    """Of one instance's Nodes. A kubelet that registers again under a new name leaves its old one behind."""
    return max(nodes, key=lambda node: (not node.not_ready_since, node.created), default=None)


class NodeClaim(Object, Hosted):
    provider_id: str | None = Field(None, validation_alias=AliasPath("status", "providerID"))
    node_name: str | None = Field(None, validation_alias=AliasPath("status", "nodeName"))
    class_group: str = Field("", validation_alias=AliasPath("spec", "nodeClassRef", "group"))


class KubeletLease(Value):
    """A kubelet's heartbeat. Without a time, the Node has none."""

    renewed: str | None = Field(None, validation_alias=AliasPath("spec", "renewTime"))


class Lease(Value):
    """Holds a cluster's budget slots and its pause switch. Without a version, it does not exist yet."""

    version: str | None = Field(None, validation_alias=AliasPath("metadata", "resourceVersion"))
    annotations: dict[str, str] = Field(
        default_factory=dict, validation_alias=AliasPath("metadata", "annotations")
    )

    @property
    def paused(self) -> bool:
        return PAUSED_ANNOTATION in self.annotations

    @property
    def pause(self) -> Pause | None:
        return Pause.read(self.annotations[PAUSED_ANNOTATION]) if self.paused else None

    def as_of(self, now: datetime) -> "Lease":
        """Without a pause whose time is up. Nobody has to end it: the next write of the Lease drops it."""
        pause = self.pause
        return self.setting(PAUSED_ANNOTATION, None) if pause and pause.has_ended(now) else self

    @cached_property
    def slots(self) -> frozenset[str]:
        holders = (key.removeprefix(SLOT_PREFIX) for key in self.annotations if key.startswith(SLOT_PREFIX))
        return frozenset(filter(instance_id_in, holders))

    def slot(self, instance_id: str) -> Slot | None:
        text = self.annotations.get(SLOT_PREFIX + instance_id)
        return None if text is None else Slot.read(text)

    def with_slot(self, instance_id: str, slot: Slot | None) -> "Lease":
        return self.setting(SLOT_PREFIX + instance_id, slot.to_json() if slot else None)

    def setting(self, key: str, value: str | None) -> "Lease":
        others = {name: text for name, text in self.annotations.items() if name != key}
        return Lease(version=self.version, annotations=others if value is None else others | {key: value})


class AWSMachine(Object, Hosted):
    state: str | None = Field(None, validation_alias=AliasPath("status", "instanceState"))


class AWSMachinePool(Object):
    group_arn: str = Field("", validation_alias=AliasPath("spec", "providerID"))
    provider_ids: tuple[str, ...] = Field((), validation_alias=AliasPath("spec", "providerIDList"))
    launch_template_id: str = Field("", validation_alias=AliasPath("status", "launchTemplateID"))
    instances: tuple[dict[str, str], ...] = Field((), validation_alias=AliasPath("status", "instances"))


class CapiCluster(Object):
    paused: bool = Field(False, validation_alias=AliasPath("spec", "paused"))
