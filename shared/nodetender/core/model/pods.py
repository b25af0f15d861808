"""The few fields that we read of pods and their PDBs."""

from collections.abc import Mapping
from typing import Any

from pydantic import AliasPath, Field

from nodetender.core.model.objects import FENCE_TAINT, Condition, Named, Object
from nodetender.core.model.values import Value

DISRUPTION_TARGET = "DisruptionTarget"
DELETED_BY_US = "DeletionByNodetender"  # that condition's reason
CRITICAL_PRIORITY = 1_000_000_000  # the highest that a user's PriorityClass can have


class Toleration(Value):
    key: str = ""
    effect: str = ""
    seconds: int | None = Field(None, alias="tolerationSeconds")


class Volume(Value):
    claim: Any = Field(None, alias="persistentVolumeClaim")
    ephemeral: Any = None  # a claim too, made for the pod


class Writer(Value):
    node_name: Any = Field(None, validation_alias=AliasPath("fieldsV1", "f:spec", "f:nodeName"))


class Pod(Object):
    writers: tuple[Writer, ...] = Field((), validation_alias=AliasPath("metadata", "managedFields"))
    grace_seconds: int = Field(30, validation_alias=AliasPath("spec", "terminationGracePeriodSeconds"))
    node_name: str = Field("", validation_alias=AliasPath("spec", "nodeName"))
    restart_policy: str = Field("Always", validation_alias=AliasPath("spec", "restartPolicy"))
    priority: int = Field(0, validation_alias=AliasPath("spec", "priority"))
    volumes: tuple[Volume, ...] = Field((), validation_alias=AliasPath("spec", "volumes"))
    tolerations: tuple[Toleration, ...] = Field((), validation_alias=AliasPath("spec", "tolerations"))
    phase: str = Field("", validation_alias=AliasPath("status", "phase"))
    conditions: tuple[Condition, ...] = Field((), validation_alias=AliasPath("status", "conditions"))

    @property
    def has_finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def is_active(self) -> bool:
        return not (self.deletion or self.has_finished)

    @property
    def is_critical(self) -> bool:
        return self.priority >= CRITICAL_PRIORITY

    @property
    def mounts_a_claim(self) -> bool:
        return any(volume.claim or volume.ephemeral for volume in self.volumes)

    @property
    def was_deleted_by_us(self) -> bool:
        return bool(self.deletion) and any(one.reason == DELETED_BY_US for one in self.conditions)

    @property
    def tolerates_fence(self) -> bool:
        return any(
            one.effect in ("", "NoExecute") and one.key in ("", FENCE_TAINT) and one.seconds is None
            for one in self.tolerations
        )

    @property
    def is_ready(self) -> bool:
        return any((one.type, one.status) == ("Ready", "True") for one in self.conditions)

    @property
    def is_pinned(self) -> bool:
        """Its creator named the Node, so no cordon keeps it out. The scheduler's binding leaves no entry."""
        return any(writer.node_name is not None for writer in self.writers)

    @property
    def tolerates_cordon(self) -> bool:
        return any(
            one.effect in ("", "NoSchedule") and one.key in ("", "node.kubernetes.io/unschedulable")
            for one in self.tolerations
        )


class Requirement(Value):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def holds(self, labels: Mapping[str, str]) -> bool:
        found = labels.get(self.key) in self.values if self.operator.endswith("In") else self.key in labels
        return found == (self.operator in ("In", "Exists"))


class Selector(Value):
    labels: dict[str, str] = Field(default_factory=dict, alias="matchLabels")
    requirements: tuple[Requirement, ...] = Field((), alias="matchExpressions")

    def matches(self, labels: Mapping[str, str]) -> bool:
        return self.labels.items() <= labels.items() and all(one.holds(labels) for one in self.requirements)


class PodDisruptionBudget(Named):
    selector: Selector | None = Field(None, validation_alias=AliasPath("spec", "selector"))
    unhealthy_policy: str = Field("", validation_alias=AliasPath("spec", "unhealthyPodEvictionPolicy"))
    allowed: int = Field(0, validation_alias=AliasPath("status", "disruptionsAllowed"))
    healthy: int = Field(0, validation_alias=AliasPath("status", "currentHealthy"))
    expected: int = Field(0, validation_alias=AliasPath("status", "expectedPods"))
    desired: int = Field(0, validation_alias=AliasPath("status", "desiredHealthy"))

    def covers(self, pod: Pod) -> bool:
        return self.namespace == pod.namespace and bool(self.selector and self.selector.matches(pod.labels))

    def counts(self, pod: Pod) -> bool:
        """Whether evicting this pod uses up one of the disruptions that are allowed."""
        spare = self.unhealthy_policy == "AlwaysAllow" or self.healthy >= self.desired > 0
        return pod.is_ready or not spare
