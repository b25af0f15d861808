"""Foretells the Eviction API's answers. A dry run would need write rights, and uses up no allowance."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from pydantic import AliasPath, Field

from nodetender.core.model import objects
from nodetender.core.model.notices import Value
from nodetender.kube.api import Api
from nodetender_cli.replies import items


class Pod(objects.Pod):
    conditions: tuple[objects.Condition, ...] = Field((), validation_alias=AliasPath("status", "conditions"))

    @property
    def is_ready(self) -> bool:
        return any((one.type, one.status) == ("Ready", "True") for one in self.conditions)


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


class Budget(objects.Named):
    selector: Selector | None = Field(None, validation_alias=AliasPath("spec", "selector"))
    unhealthy_policy: str = Field("", validation_alias=AliasPath("spec", "unhealthyPodEvictionPolicy"))
    allowed: int = Field(0, validation_alias=AliasPath("status", "disruptionsAllowed"))
    healthy: int = Field(0, validation_alias=AliasPath("status", "currentHealthy"))
    desired: int = Field(0, validation_alias=AliasPath("status", "desiredHealthy"))

    def covers(self, pod: Pod) -> bool:
        return (
            self.namespace == pod.namespace
            and self.selector is not None
            and self.selector.labels.items() <= pod.labels.items()
            and all(requirement.holds(pod.labels) for requirement in self.selector.requirements)
        )

    def waves_through(self, pod: Pod) -> bool:
        spare = self.unhealthy_policy == "AlwaysAllow" or self.healthy >= self.desired > 0
        return spare and not pod.is_ready


Budgets = Mapping[str, Sequence[Budget]]  # by the pod that they cover


def read_pods(api: Api, node: objects.Node) -> tuple[list[Pod], Budgets]:
    pods = list(api.all(objects.Pod, Pod, fieldSelector=f"spec.nodeName={node.name}", resourceVersion=0))
    budgets = [
        Budget.model_validate(item)
        for namespace in {pod.namespace for pod in pods}
        for item in items(api, f"/apis/policy/v1/namespaces/{namespace}/poddisruptionbudgets")
    ]
    pods.sort(key=lambda pod: pod.key)
    return pods, {pod.key: [budget for budget in budgets if budget.covers(pod)] for pod in pods}


def refusals(evicted: Iterable[Pod], budgets: Budgets) -> dict[str, str]:
    """What would refuse which of one look's evictions."""
    refused = {}
    used: Counter[str] = Counter()
    for pod in evicted:
        covering = () if pod.phase == "Pending" else budgets[pod.key]
        if len(covering) > 1:
            refused[pod.key] = f"overlapping PodDisruptionBudgets {', '.join(one.name for one in covering)}"
        elif covering and not (budget := covering[0]).waves_through(pod):
            used[budget.key] += 1
            if used[budget.key] > budget.allowed:
                refused[pod.key] = f"PodDisruptionBudget {budget.name}"
    return refused
