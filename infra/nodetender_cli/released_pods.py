"""Gives released pods back, for when the functions no longer can."""

from collections.abc import Iterator
from functools import partial
from urllib.parse import quote

from nodetender.core.model.pods import Pod
from nodetender.core.model.workloads import HASH_LABEL, RELEASED_LABEL
from nodetender.core.steps.release import give_back
from nodetender.kube.api import Api
from nodetender_cli.replies import METADATA_LIST, read
from nodetender_cli.retry import retry_on_conflict


def released_pods(api: Api) -> list[Pod]:
    return list(api.all(Pod, Pod, labelSelector=RELEASED_LABEL))


def give_all_back(api: Api) -> Iterator[tuple[str, str]]:
    """Each pod, and what became of it."""
    for pod in released_pods(api):
        if result := retry_on_conflict(partial(_give_back, api, pod)):
            yield f"Pod {pod.key}", result


def _give_back(api: Api, listed: Pod) -> str | None:
    pod = api.get(Pod, listed.name, listed.namespace)
    if not pod or RELEASED_LABEL not in pod.labels:
        return None
    if not pod.owners and not _has_replica_set(api, pod):
        # Unreleased, it would have gone with its ReplicaSet. Given back, it would run for ever.
        api.delete(pod)
        return "deleted, since its ReplicaSet is gone"
    api.patch(pod, give_back(pod).body)
    return "given back"


def _has_replica_set(api: Api, pod: Pod) -> bool:
    path = f"/apis/apps/v1/namespaces/{quote(pod.namespace)}/replicasets"
    query = {"labelSelector": f"{HASH_LABEL}={pod.labels[RELEASED_LABEL]}"}
    listed = read(api, api.request("GET", path, query=query, accept=METADATA_LIST), "list ReplicaSets")
    return any("deletionTimestamp" not in one["metadata"] for one in listed["items"] or ())
