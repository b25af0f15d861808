"""What replacing a pod first needs to know: its Deployment, and our record on a released pod."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, Self

from pydantic import AliasPath, Field, ValidationError

from nodetender.core.model.objects import Condition, Object
from nodetender.core.model.pods import Pod, Selector
from nodetender.core.model.values import Time, Value

HASH_LABEL = "pod-template-hash"  # by which a Deployment's ReplicaSet selects its pods
RELEASED_LABEL = "nodetender.io/released"  # holds that hash meanwhile
RECORD_ANNOTATION = "nodetender.io/release"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
# The admission policy cannot parse JSON, so only this exact text says that DO_NOT_DISRUPT is ours.
HOLDS_KARPENTER = '"holds_karpenter":true'

_REVISION = "deployment.kubernetes.io/revision"


class ReleaseRecord(Value):
    """It outlives releases of nodetender, and changes by the same rules as the mark."""

    version: Literal[1]
    time: Time
    evict_at: Time  # at the latest. Where replacements are short, the most pressed pod gets the first.
    replica_set: str
    replica_set_uid: str
    serving: int  # how many of the ReplicaSet's pods were Ready, this one included
    holds_karpenter: bool = False

    @classmethod
    def on(cls, pod: Pod) -> Self | None:
        with suppress(ValidationError):
            return cls.model_validate_json(pod.annotations.get(RECORD_ANNOTATION, ""))
        return None


def is_released(pod: Pod) -> bool:
    return RELEASED_LABEL in pod.labels


def replica_set_key(pod: Pod) -> str | None:
    """Of the ReplicaSet that owns the pod or, if it is released, that did."""
    if is_released(pod):
        return f"{pod.namespace}/{record.replica_set}" if (record := ReleaseRecord.on(pod)) else None
    owner = pod.controller
    return f"{pod.namespace}/{owner.name}" if owner and owner.kind == "ReplicaSet" else None


class ReplicaSet(Object):
    replicas: int = Field(1, validation_alias=AliasPath("spec", "replicas"))
    selector: Selector = Field(Selector(), validation_alias=AliasPath("spec", "selector"))
    ready: int = Field(0, validation_alias=AliasPath("status", "readyReplicas"))
    conditions: tuple[Condition, ...] = Field((), validation_alias=AliasPath("status", "conditions"))

    @property
    def cannot_create_pods(self) -> bool:
        """A quota or an admission webhook refuses them."""
        return any((one.type, one.status) == ("ReplicaFailure", "True") for one in self.conditions)


class Deployment(Object):
    generation: int = Field(0, validation_alias=AliasPath("metadata", "generation"))
    replicas: int = Field(1, validation_alias=AliasPath("spec", "replicas"))
    strategy: str = Field("RollingUpdate", validation_alias=AliasPath("spec", "strategy", "type"))
    max_surge: int | str = Field(
        "25%", validation_alias=AliasPath("spec", "strategy", "rollingUpdate", "maxSurge")
    )
    observed_generation: int = Field(0, validation_alias=AliasPath("status", "observedGeneration"))
    pods: int = Field(0, validation_alias=AliasPath("status", "replicas"))
    updated_pods: int = Field(0, validation_alias=AliasPath("status", "updatedReplicas"))

    @property
    def allows_an_extra_pod(self) -> bool:
        """A percentage is rounded up, so any but zero does."""
        return self.strategy == "RollingUpdate" and str(self.max_surge).strip("0%") != ""

    def is_rolling_out(self, replica_set: ReplicaSet) -> bool:
        is_superseded = replica_set.annotations.get(_REVISION) != self.annotations.get(_REVISION)
        return is_superseded or self.observed_generation < self.generation or self.updated_pods < self.pods


@dataclass(frozen=True)
class Workload:
    replica_set: ReplicaSet | None = None
    deployment: Deployment | None = None
    pods: tuple[Pod, ...] | None = None  # the ReplicaSet's and those that it released, on any Node
    doomed_nodes: frozenset[str] = frozenset()  # among those of its newest pods
    forbidden: bool = False  # the cluster's RBAC does not let us read it
    is_too_large: bool = False  # for any of the Node's pods to be replaced first, so no Deployment was read

    @property
    def owned(self) -> list[Pod]:
        """Those that the ReplicaSet counts, newest first."""
        uid = self.replica_set and self.replica_set.uid
        owned = (
            pod for pod in self.pods or () if pod.is_active and pod.controller and pod.controller.uid == uid
        )
        return sorted(owned, key=lambda pod: pod.created, reverse=True)

    @property
    def released(self) -> list[tuple[Pod, ReleaseRecord]]:
        """In the order in which replacements free them."""
        uid = self.replica_set and self.replica_set.uid
        records = (
            (pod, ReleaseRecord.on(pod)) for pod in self.pods or () if pod.is_active and is_released(pod)
        )
        ours = [(pod, record) for pod, record in records if record and record.replica_set_uid == uid]
        return sorted(ours, key=lambda pair: (pair[1].evict_at, pair[0].name))
