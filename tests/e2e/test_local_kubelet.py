"""The stand-in kubelet gives the real controllers what they need to judge a workload."""

import time

import pytest

from nodetender_local import builders
from nodetender_local.kube.client import has_condition, path_of, ready_endpoints
from nodetender_local.kube.kubelet import SLOW_TO_START
from nodetender_local.waiting import wait_for


@pytest.fixture
def namespace(red):
    """With a Node for its pods. They select it, so none that is left over lands in another test."""
    name = builders.unique("kubelet")
    node = builders.node(builders.Instance(), labels={"test": name})
    created = [red.create(builders.namespace(name)), red.create(node)]
    yield name
    for one in created:
        red.delete(one)


def running_pods(cluster, namespace):
    return cluster.items(f"/api/v1/namespaces/{namespace}/pods?fieldSelector=status.phase=Running")


def test_a_slow_pod_is_an_endpoint_only_once_it_is_let_start(red, namespace):
    def slices():
        found = red.items(f"/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices")
        return [one for one in found if one["endpoints"]]

    red.create(builders.service("web", namespace))
    red.create(
        builders.deployment(
            "web", 1, namespace, nodeSelector={"test": namespace}, annotations={SLOW_TO_START: "true"}
        )
    )
    [pod], [listed] = wait_for(lambda: running_pods(red, namespace)), wait_for(slices)
    assert ready_endpoints(listed) == []

    red.patch(pod, {"metadata": {"annotations": {SLOW_TO_START: None}}})

    assert wait_for(lambda: ready_endpoints(red.get(listed))) == [pod["metadata"]["name"]]


def test_a_pod_takes_its_seconds_to_become_ready(red, namespace):
    began = time.time()
    red.create(
        builders.deployment(
            "web", 1, namespace, nodeSelector={"test": namespace}, annotations={SLOW_TO_START: "1.5"}
        )
    )

    wait_for(lambda: any(has_condition(pod, "Ready") for pod in running_pods(red, namespace)))

    assert time.time() - began >= 1.5


def test_a_job_fails_with_a_deleted_pod_but_not_with_an_evicted_one(red, namespace):
    jobs = {
        app: red.create(builders.job(app, namespace, nodeSelector={"test": namespace}))
        for app in ("deleted", "evicted")
    }
    wait_for(lambda: len(running_pods(red, namespace)) == 2)
    deleted, evicted = running_pods(red, namespace)

    red.delete(deleted)
    eviction = builders.manifest("policy/v1", "Eviction", evicted["metadata"]["name"])
    red.request("POST", f"{path_of(evicted)}/eviction", eviction)

    wait_for(lambda: has_condition(red.get(jobs["deleted"]), "Failed"))
    wait_for(lambda: not red.find(evicted))  # the Job lets go of a pod when it has judged it
    assert not red.get(jobs["evicted"])["status"].get("failed")
