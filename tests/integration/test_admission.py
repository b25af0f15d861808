"""What the admission policies let the consumer write, under each identity that its rights are bound to."""

from contextlib import suppress

import pytest

from nodetender.core.model.pods import Pod
from nodetender.core.steps.release import give_back
from nodetender.kube import rbac
from nodetender.settings import Settings
from nodetender_local import builders
from nodetender_local.kube.client import ApiError, Client, path_of
from nodetender_local.waiting import wait_for
from tests.integration.workloads import HASH, RECORD, RELEASED
from tests.integration.world import EXCLUSION, FENCE, MARK

KEEP = "karpenter.sh/do-not-disrupt"
HOLDS = '{"version":1,"holds_karpenter":true}'
SECRET = "arn:aws:secretsmanager:us-east-1:123456789012:secret:k3s-AbCdEf"
STRATEGIC = "application/strategic-merge-patch+json"


def meta(labels=None, annotations=None, **more):
    return {"metadata": {"labels": labels or {}, "annotations": annotations or {}, **more}}


def condition(kind, status="True"):
    return {"status": {"conditions": [{"type": kind, "status": status}]}}


BARE = meta({"app": "web"})
OWNED = meta({"app": "web", HASH: "abc"})
OWNED_AND_KEPT = meta({"app": "web", HASH: "abc"}, {KEEP: "true"})
LET_GO = meta({"app": "web", RELEASED: "abc"}, {RECORD: "{}"})
LET_GO_AND_HELD = meta({"app": "web", RELEASED: "abc"}, {RECORD: HOLDS, KEEP: "true"})
LET_GO_AND_KEPT = meta({"app": "web", RELEASED: "abc"}, {RECORD: "{}", KEEP: "true"})
RELEASE = {HASH: None, RELEASED: "abc"}
OWNER = {"apiVersion": "example.com/v1", "kind": "Thing", "name": "a", "uid": "0"}

OURS_ON_PODS = {
    "a release": (OWNED, meta(RELEASE, {RECORD: "{}"})),
    "a release that holds Karpenter off": (OWNED, meta(RELEASE, {RECORD: HOLDS, KEEP: "true"})),
    "a release beside their do-not-disrupt": (OWNED_AND_KEPT, meta(RELEASE, {RECORD: "{}"})),
    "a later hold": (LET_GO, meta({}, {RECORD: HOLDS, KEEP: "true"})),
    "the end of our hold": (LET_GO_AND_HELD, meta({}, {RECORD: "{}", KEEP: None})),
    "a DisruptionTarget": (BARE, condition("DisruptionTarget")),
}
# With the words of the rule that must be the one to refuse.
NOT_OURS_ON_PODS = {
    "a new image": (OWNED, {"spec": {"containers": [{"name": "main", "image": "other"}]}}, "spec"),
    "a deadline": (OWNED, {"spec": {"activeDeadlineSeconds": 1}}, "spec"),
    "a new label": (OWNED, meta({"role": "admin"}), "metadata.labels"),
    "a changed label": (OWNED, meta({"app": "db"}), "metadata.labels"),
    "a label's removal": (OWNED, meta({"app": None}), "metadata.labels"),
    "an annotation": (OWNED, meta({}, {"k8s.v1.cni.cncf.io/networks": "a"}), "metadata.annotations"),
    "a finalizer": (OWNED, meta(finalizers=["example.com/hold"]), "of metadata,"),
    "an owner": (OWNED, meta(ownerReferences=[OWNER]), "of metadata,"),
    "another hash": (OWNED, meta({HASH: "xyz"}), "hash may only move"),
    "a hash for a bare pod": (BARE, meta({HASH: "xyz"}), "hash may only move"),
    "a release of a bare pod": (BARE, meta({RELEASED: "xyz"}), "hash may only move"),
    "a release that the sweep cannot list": (OWNED, meta({HASH: None}), "hash may only move"),
    "a release under another hash": (OWNED, meta({HASH: None, RELEASED: "xyz"}), "hash may only move"),
    "a second hash for later": (OWNED, meta({RELEASED: "xyz"}), "hash may only move"),
    "a swap of the kept hash": (LET_GO, meta({RELEASED: "xyz"}), "hash may only move"),
    "a return to another ReplicaSet": (LET_GO, meta({RELEASED: None, HASH: "xyz"}), "hash may only move"),
    "forgetting a release": (LET_GO, meta({RELEASED: None}), "hash may only move"),
    "a hold with no record": (LET_GO, meta({}, {KEEP: "true"}), "may be added only"),
    "a hold with no release": (OWNED, meta({}, {RECORD: HOLDS, KEEP: "true"}), "may be added only"),
    "stripping their do-not-disrupt": (LET_GO_AND_KEPT, meta({}, {KEEP: None}), "stay theirs"),
    "changing their do-not-disrupt": (OWNED_AND_KEPT, meta({}, {KEEP: "false"}), "stay theirs"),
    "claiming their do-not-disrupt": (OWNED_AND_KEPT, meta(RELEASE, {RECORD: HOLDS}), "stay theirs"),
    "claiming and stripping it": (LET_GO_AND_KEPT, meta({}, {RECORD: HOLDS, KEEP: None}), "stay theirs"),
    "readiness": (BARE, condition("Ready", "False"), "status.conditions"),
    "a readiness gate": (BARE, condition("example.com/gate"), "status.conditions"),
    "a phase": (BARE, {"status": {"phase": "Failed"}}, "of status,"),
    "an address": (BARE, {"status": {"podIP": "192.0.2.1", "podIPs": [{"ip": "192.0.2.1"}]}}, "of status,"),
    "a label by way of the status": (OWNED, meta({"app": "db"}) | {"status": {}}, "metadata.labels"),
    "a hash by way of the status": (OWNED, meta({HASH: "xyz"}) | {"status": {}}, "hash may only move"),
}

THEIR_TAINT = {"key": "dedicated", "value": "gpu", "effect": "NoSchedule"}
OUR_TAINT = {"key": FENCE, "value": "nodeshutdown", "effect": "NoExecute"}
NOT_OURS_ON_NODES = {
    "a label": meta({"node-role.kubernetes.io/control-plane": ""}),
    "a label's removal": meta({"kubernetes.io/os": None}),
    "an annotation": meta({}, {"nodetender.io/ignore": "true"}),
    "a finalizer": meta(finalizers=["example.com/hold"]),
    "an owner": meta(ownerReferences=[OWNER]),
    "another taint": {"spec": {"taints": [THEIR_TAINT, {"key": "other", "effect": "NoExecute"}]}},
    "the removal of their taint": {"spec": {"taints": [OUR_TAINT]}},
    "a pod range": {"spec": {"podCIDR": "192.0.2.0/24", "podCIDRs": ["192.0.2.0/24"]}},
}


@pytest.fixture(scope="module")
def consumers(stack, red):
    """Clients by kind of subject, with the rights of a cluster that is reached by a kubeconfig."""
    settings = Settings(clusters=[{"name": "red", "kubeconfig_secret": SECRET}])
    manifests = rbac.manifests(settings, settings.clusters[0])
    stack.grant(settings)
    [account] = [one for one in manifests if one["kind"] == "ServiceAccount"]
    token = red.request("POST", f"{path_of(account)}/token", {"spec": {}})["status"]["token"]
    clients = {
        "Group": red.impersonating("anybody", rbac.CONSUMER_GROUP),
        "ServiceAccount": Client(red.endpoint, red.ca, token),
    }
    [binding] = [one for one in manifests if one.get("roleRef", {}).get("name") == rbac.POD_ROLE]
    assert {subject["kind"] for subject in binding["subjects"]} == clients.keys()

    pod, node = red.create(a_pod(BARE)), red.create(builders.node(builders.Instance()))
    for client in clients.values():
        for target in (pod, node):
            wait_for(lambda: "Policy" in refusal(client, target, meta({"a": builders.unique("b")})))  # noqa: B023
    yield clients
    for one in (pod, node, account):
        red.delete(one)
    with suppress(ApiError):  # the token controller may have been quicker
        red.delete(f"/api/v1/namespaces/kube-system/secrets/{rbac.TOKEN_SECRET}")
    stack.grant()


@pytest.fixture(params=["Group", "ServiceAccount"])
def consumer(request, consumers):
    return consumers[request.param]


@pytest.fixture
def create(red):
    created = []
    yield lambda manifest: created.append(red.create(manifest)) or created[-1]
    for one in created:
        red.delete(one)


def a_pod(given):
    """No scheduler or kubelet writes to it."""
    return builders.pod("", spec={"schedulerName": "none"}, **given["metadata"])


def a_node():
    node = builders.node(builders.Instance())
    node["spec"]["taints"] = [THEIR_TAINT]
    return node


def refusal(client, target, patch):
    try:
        client.request("PATCH", path_of(target) + ("/status" if "status" in patch else ""), patch, STRATEGIC)
    except ApiError as error:
        return str(error)
    return ""


@pytest.mark.parametrize("case", OURS_ON_PODS)
def test_the_consumer_may_write_its_own_fields_on_a_pod(consumer, create, red, case):
    given, patch = OURS_ON_PODS[case]
    pod = create(a_pod(given))

    assert refusal(consumer, pod, patch) == ""
    assert red.get(pod) != pod


@pytest.mark.parametrize("case", NOT_OURS_ON_PODS)
def test_the_consumer_may_write_nothing_else_on_a_pod(consumer, create, red, case):
    given, patch, rule = NOT_OURS_ON_PODS[case]
    pod = create(a_pod(given))

    said = refusal(consumer, pod, patch).partition("binding 'nodetender-pods' denied request")[2]

    assert rule in said
    assert red.get(pod) == pod


@pytest.mark.parametrize(
    ("given", "after"),
    [
        (LET_GO, OWNED),
        (LET_GO_AND_HELD, OWNED),
        (LET_GO_AND_KEPT, OWNED_AND_KEPT),
        (meta({"app": "web", RELEASED: "xyz", HASH: "abc"}), OWNED),
    ],
    ids=["plain", "our hold", "their do-not-disrupt", "a hash put back by hand"],
)
def test_a_pod_that_is_given_back_is_as_it_was(consumer, create, given, after):
    pod = create(a_pod(given))

    metadata = consumer.patch(pod, give_back(Pod.model_validate(pod)).body)["metadata"]

    assert meta(metadata["labels"], metadata.get("annotations")) == after


def test_the_consumer_may_fence_a_node_and_undo_that(consumer, create):
    node = create(a_node())
    fenced = {"spec": {"unschedulable": True, "taints": [THEIR_TAINT, OUR_TAINT]}}
    undone = {"spec": {"unschedulable": None, "taints": [THEIR_TAINT]}}

    assert refusal(consumer, node, fenced | meta({EXCLUSION: "true"}, {MARK: "{}"})) == ""
    assert refusal(consumer, node, undone | meta({EXCLUSION: None}, {MARK: None})) == ""


@pytest.mark.parametrize("case", NOT_OURS_ON_NODES)
def test_the_consumer_may_write_nothing_else_on_a_node(consumer, create, red, case):
    node = create(a_node())

    assert "binding 'nodetender-nodes' denied" in refusal(consumer, node, NOT_OURS_ON_NODES[case])
    assert red.get(node) == node


def test_nobody_else_is_held_to_our_fields(consumers, create, red):
    for manifest in (a_pod(OWNED), a_node()):
        assert refusal(red, create(manifest), meta({"role": "admin"})) == ""


def test_the_api_server_finds_no_fault_in_the_policies_types(consumers, red):
    for policy in (one for one in rbac.admission_policies() if "validations" in one["spec"]):
        status = wait_for(lambda: red.get(policy).get("status"), "the type check")  # noqa: B023
        assert status["typeChecking"] == {}
