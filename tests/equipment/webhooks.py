"""Real admission webhooks, which the API server calls about the consumer's requests and nobody else's."""

import json
from contextlib import closing, contextmanager

from nodetender.kube import rbac
from nodetender_local import builders
from nodetender_local.kube.client import ApiError
from nodetender_local.kube.kubeconfig import encode
from nodetender_local.loopback import Reply
from nodetender_local.waiting import wait_for
from tests.equipment.https import HttpsServer

NODE_UPDATES = ("nodes", "UPDATE")
EVICTIONS = ("pods/eviction", "CREATE")
POD_DELETES = ("pods", "DELETE")


def down(request):
    return Reply(503, b"no healthy upstream")


def denial(code=403, message="not now", **more):
    return {"code": code, "message": message, **more}


@contextmanager
def webhook(cluster, judge, *calls, fail_open=False, only="true"):
    """`judge(request)` is given each AdmissionRequest. It gives None to allow it, a `denial`, or a Reply."""

    def answer(request):
        review = json.loads(request.body)
        asked = review.pop("request")
        verdict = denial() if request.path.startswith("/probe") else judge(asked)
        if isinstance(verdict, Reply):
            return verdict
        review["response"] = {"uid": asked["uid"], "allowed": not verdict, "status": verdict}
        return Reply(200, json.dumps(review).encode(), {"Content-Type": "application/json"})

    def entry(path, calls, condition):
        rules = [
            {"apiGroups": ["*"], "apiVersions": ["*"], "resources": [resource], "operations": [operation]}
            for resource, operation in calls
        ]
        return {
            "name": f"{path}.example.com",
            "clientConfig": {"url": f"{server.url}/{path}", "caBundle": encode(cluster.ca)},
            "rules": rules,
            "matchConditions": [{"name": "only", "expression": condition}],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }

    def is_in_force():
        try:
            probe = builders.manifest("v1", "ConfigMap", name)
            cluster.request("POST", "/api/v1/namespaces/default/configmaps?dryRun=All", probe)
        except ApiError as error:
            return "probe.example.com" in str(error)
        return False

    name = builders.unique("webhook")
    with closing(HttpsServer(answer, *cluster.authority.issue(name))) as server:
        ours = entry("guard", calls, f"'{rbac.CONSUMER_GROUP}' in request.userInfo.groups && {only}")
        ours["failurePolicy"] = "Ignore" if fail_open else "Fail"
        # A configuration takes effect a moment later, and as a whole. The second webhook shows when.
        probe = entry("probe", [("configmaps", "CREATE")], f"request.name == '{name}'")
        head = builders.manifest("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", name)
        created = cluster.create(head | {"webhooks": [ours, probe]})
        try:
            wait_for(is_in_force, "the webhook")
            yield
        finally:
            cluster.delete(created)
            wait_for(lambda: not is_in_force(), "the webhook's removal")
