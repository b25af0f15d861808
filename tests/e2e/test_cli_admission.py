"""The commands never leave a right to patch pods without its admission policy, or a pod without its owner."""

import base64
import json
from contextlib import closing, contextmanager

import pytest
import yaml

from nodetender.kube import rbac
from nodetender.kube.transport import Transport
from nodetender_cli import grant
from nodetender_local import builders
from nodetender_local.kube.client import ApiError, path_of
from nodetender_local.kube.control_plane import ControlPlane
from nodetender_local.kube.kubeconfig import encode
from nodetender_local.loopback import Reply
from nodetender_local.waiting import wait_for
from tests.e2e.cli import RBAC, join, name_of, new_namespace, nodetender, operated_stack  # noqa: F401
from tests.equipment.https import HttpsServer
from tests.equipment.old_rights import go_back_to_the_first_rbac, may

_, POD_BINDING, _, _ = rbac.admission_policies()
RELEASE = {
    "labels": {"pod-template-hash": None},
    "annotations": {
        "nodetender.io/release": '{"holds_karpenter":true}',
        "karpenter.sh/do-not-disrupt": "true",
    },
}


def findings(*arguments):
    """By check: its status, and what it says with the fix."""
    found = nodetender("doctor", "--json", *(arguments or ("--cluster", "red"))).json
    return {one["check"]: (one["status"], " ".join([one["detail"], *one["fix"]])) for one in found}


def is_refused(cluster, node, patch):
    try:
        cluster.impersonating("anybody", rbac.CONSUMER_GROUP).patch(f"{path_of(node)}?dryRun=All", patch)
    except ApiError:
        return True
    return False


def released_pod(cluster, app):
    namespace = new_namespace(cluster)
    deployment = cluster.create(builders.deployment(app, 1, namespace, schedulerName="none"))
    [pod] = wait_for(lambda: cluster.items(f"/api/v1/namespaces/{namespace}/pods"))
    kept = {"nodetender.io/released": pod["metadata"]["labels"]["pod-template-hash"]}
    cluster.patch(pod, {"metadata": RELEASE | {"labels": RELEASE["labels"] | kept}})
    wait_for(lambda: "ownerReferences" not in cluster.get(pod)["metadata"], "the ReplicaSet to let go")
    wait_for(lambda: len(cluster.items(f"/api/v1/namespaces/{namespace}/pods")) == 2, "the replacement")
    return deployment, pod


def has_its_owner_or_is_gone(cluster, before):
    pod = cluster.find(before)
    keys = ("labels", "annotations", "ownerReferences")
    return not pod or all(pod["metadata"].get(key) == before["metadata"].get(key) for key in keys)


@pytest.fixture
def writes(monkeypatch):
    """The commands' writes, in order, each with its answer."""
    made, request = [], Transport.request

    def recording(self, method, path, *args, **options):
        reply = request(self, method, path, *args, **options)
        if method != "GET" and "subjectaccessreviews" not in path:
            made.append((path, reply.status))
        return reply

    monkeypatch.setattr(Transport, "request", recording)
    return made


@contextmanager
def stamping_every_node(cluster, node):
    """A mutating webhook that annotates a Node at each update."""

    def answer(request):
        review = json.loads(request.body)
        patch = [{"op": "add", "path": "/metadata/annotations", "value": {"example.com/seen": "true"}}]
        review["response"] = {"uid": review.pop("request")["uid"], "allowed": True, "patchType": "JSONPatch"}
        review["response"]["patch"] = base64.b64encode(json.dumps(patch).encode()).decode()
        return Reply(200, json.dumps(review).encode(), {"Content-Type": "application/json"})

    def stamps():
        return "annotations" in cluster.patch(f"{path_of(node)}?dryRun=All", {"spec": {}})["metadata"]

    with closing(HttpsServer(answer, *cluster.authority.issue("stamp"))) as server:
        webhook = {
            "name": "stamp.example.com",
            "clientConfig": {"url": server.url, "caBundle": encode(cluster.ca)},
            "rules": [
                {"apiGroups": [""], "apiVersions": ["*"], "resources": ["nodes"], "operations": ["UPDATE"]}
            ],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }
        head = builders.manifest("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "stamp")
        created = cluster.create(head | {"webhooks": [webhook]})
        try:
            wait_for(stamps, "the webhook")
            yield
        finally:
            cluster.delete(created)
            wait_for(lambda: not stamps(), "the webhook's removal")


def test_doctor_names_what_the_first_rbac_lacks_and_grant_adds_it_once_the_policy_refuses(stack, red, writes):
    join(stack, red)
    go_back_to_the_first_rbac(red)

    before = findings()
    assert (before["rbac"][0], before["admission"][0], before["cordon"][0]) == ("warn", "warn", "ok")
    for words in (
        "patch pods,",
        "patch pods/status",
        "get leases in kube-node-lease",
        "no pod is replaced first",
    ):
        assert words in before["rbac"][1]

    writes.clear()
    assert nodetender("grant", "--cluster", "red").status == 0

    refused = writes.index(("/api/v1/namespaces/default/pods/nodetender:probe/eviction", 403))
    assert refused < [path for path, _ in writes].index(f"{RBAC}/clusterroles/{rbac.POD_ROLE}")
    wait_for(lambda: may(red, "patch", "pods"), "the authorizer to notice")
    after = findings()
    assert [after[check][0] for check in ("rbac", "admission", "cordon")] == ["ok"] * 3
    assert after["admission"][1] == "in force"


def test_doctor_fails_a_right_to_patch_pods_that_no_policy_bounds(red):
    wait_for(lambda: may(red, "patch", "pods"))
    red.delete(POD_BINDING)

    status, said = findings()["admission"]

    assert status == "fail"
    assert "ValidatingAdmissionPolicyBinding nodetender-pods is missing" in said


def test_grant_takes_the_right_away_from_under_a_binding_that_somebody_narrowed(red):
    _, pod = released_pod(red, "web")
    red.patch(POD_BINDING, {"spec": {"matchResources": {"objectSelector": {"matchLabels": {"a": "b"}}}}})

    try:
        assert findings()["admission"][0] == "fail"
        done = nodetender("grant", "--cluster", "red")
    finally:
        red.delete(POD_BINDING)

    assert done.status == 1
    assert "nodetender-pods was changed" in done.error
    wait_for(lambda: not may(red, "patch", "pods"), "the authorizer to notice")
    wait_for(lambda: has_its_owner_or_is_gone(red, pod))


def test_a_webhook_that_trips_the_policy_for_nodes_is_found_and_stops_no_cordon_after_a_grant(stack, red):
    _, node = join(stack, red)
    cordon = {"spec": {"unschedulable": True}}

    with stamping_every_node(red, node):
        wait_for(lambda: is_refused(red, node, cordon), "the policy")
        status, said = findings()["cordon"]
        assert status == "fail"
        assert "kubectl delete validatingadmissionpolicybinding nodetender-nodes" in said

        done = nodetender("grant", "--cluster", "red")

        assert done.status == 0
        assert "mutating webhook" in done.out
        wait_for(lambda: not is_refused(red, node, cordon), "the binding's removal")
        assert red.find(POD_BINDING)
        assert findings()["admission"][0] == "warn"
    assert red.get(node) == node


@pytest.mark.parametrize("is_served", [False, True], ids=["before 1.30", "the plugin is off"])
def test_a_cluster_that_enforces_no_policy_gets_no_right_to_patch_pods(monkeypatch, is_served):
    monkeypatch.setattr(grant, "IN_FORCE_SECONDS", 2)
    plane = ControlPlane(["old"], controllers=False)
    old = plane.clusters["old"]
    old.flags = ["--disable-admission-plugins=ValidatingAdmissionPolicy"]
    if not is_served:
        kinds = "admissionregistration.k8s.io/v1/validatingadmissionpolic"
        old.flags.append(f"--runtime-config={kinds}ies=false,{kinds}ybindings=false")
    with plane:
        monkeypatch.setenv("KUBECONFIG", str(plane.kubeconfig))
        printed = yaml.safe_load_all(nodetender("grant", "--print", "--without-policy").out)
        assert all(old.apply(manifest) for manifest in printed)
        wait_for(lambda: may(old, "create", "pods/eviction"))

        done = nodetender("grant", "--context", "old")

        assert done.status == is_served
        assert "did not come into force" in done.error if is_served else "before 1.30" in done.out
        assert not may(old, "patch", "pods")
        assert not may(old, "patch", "pods/status")
        if not is_served:
            found = findings("--context", "old")
            assert (found["rbac"][0], found["admission"][0]) == ("ok", "warn")
            assert nodetender("release", "old", "--context", "old", "--yes").status == 0


def test_release_gives_pods_back_after_the_rights_and_before_the_policy(red, writes):
    _, pod = released_pod(red, "web")

    done = nodetender("release", "red", "--yes")

    assert done.status == 0
    wait_for(lambda: has_its_owner_or_is_gone(red, pod))
    paths = [path for path, _ in writes]
    assert paths.index(f"{RBAC}/clusterrolebindings/{rbac.POD_ROLE}") < paths.index(path_of(pod))
    assert set(paths[-4:]) == {path_of(one) for one in rbac.admission_policies()}
    assert not any(red.find(one) for one in rbac.admission_policies())


def test_release_ends_a_released_pod_whose_deployment_is_gone(red):
    deployment, pod = released_pod(red, "web")
    red.delete(deployment)
    wait_for(lambda: not red.items(f"/apis/apps/v1/namespaces/{pod['metadata']['namespace']}/replicasets"))

    done = nodetender("release", "red", "--yes")

    assert "its ReplicaSet is gone" in done.out
    assert not red.find(pod)
