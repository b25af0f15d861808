"""The floors: the same requests, with names and preconditions known beforehand, by the minimal client.

It has the function's own role and RBAC, and as many processes and threads. These are written out here, and
not taken from the product, so that tuning the product cannot move them.
"""

import json
from contextlib import contextmanager

from botocore.credentials import Credentials

from nodetender.aws.access import Token
from nodetender.core.model.mark import ANNOTATION
from nodetender.core.model.objects import EXCLUSION_LABEL
from nodetender.kube import rbac
from nodetender_local.identities import REGION
from tests.bench import hosts
from tests.bench.sites import each
from tests.bench.workers import Workers

PAGE = 500

_JSON = {"Content-Type": "application/json"}
_MERGE = {"Content-Type": "application/merge-patch+json"}
_TABLE = {"Accept": "application/json;as=Table;g=meta.k8s.io;v=v1"}

# What a quiet sweep must read: only the whole Node gives its provider ID.
SWEEP_LISTS = json.dumps(
    [
        ["GET", f"{hosts.NODES}?limit={PAGE}", {}, None],
        ["GET", f"{hosts.CLAIMS}?includeObject=None&resourceVersion=0", _TABLE, None],
        ["GET", f"{hosts.MACHINES}?limit={PAGE}", {}, None],
    ]
)


@contextmanager
def minimal_client(rig, site, group=rbac.CONSUMER_GROUP, count=None):
    """Warm workers, with their connections open."""
    role = rig.roles[group]
    token = Token(Credentials(role.access_key, role.secret_key, role.session_token), REGION, site.name)
    environment = {
        "BENCH_HANDLER": "floor:handler",
        "FLOOR_ADDRESS": site.cluster.endpoint.removeprefix("https://"),
        "FLOOR_CA": site.cluster.ca,
        "FLOOR_TOKEN": token(),
        "FLOOR_BATCH_SIZE": str(rig.batch_size),
    }
    hello = {"body": json.dumps([["GET", "/version", {}, None]])}
    count = count or rig.options.workers
    with Workers(rig, rig.functions[group], count, environment, profiled=False) as workers:
        workers.invoke_each(lambda: [hello] * rig.batch_size)
        yield workers


def cordons(site, warned, as_left):
    """One message a host. `as_left` are the Nodes as the product left them, so that the marks are its own."""

    def message(host):
        node, left = f"{hosts.NODES}/{host.node}", as_left[host.node]["metadata"]
        metadata = {
            "resourceVersion": site.cluster.get(node)["metadata"]["resourceVersion"],
            "annotations": {ANNOTATION: left["annotations"][ANNOTATION]},
        } | ({} if host.claim else {"labels": {EXCLUSION_LABEL: "true"}})
        requests = [
            ["PATCH", node, _MERGE, json.dumps({"metadata": metadata, "spec": {"unschedulable": True}})]
        ]
        if host.claim:
            [owner] = left["ownerReferences"]
            options = {"preconditions": {"uid": owner["uid"]}, "propagationPolicy": "Background"}
            requests.append(["DELETE", f"{hosts.CLAIMS}/{host.claim}", _JSON, json.dumps(options)])
        return json.dumps(requests)

    return each(message, warned)


def evictions(site):
    """One message for each Node that has pods."""
    by_node = {}
    for pod in site.cluster.items(hosts.PODS):
        name, uid = pod["metadata"]["name"], pod["metadata"]["uid"]
        body = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": name, "namespace": "default"},
            "deleteOptions": {"preconditions": {"uid": uid}},
        }
        request = ["POST", f"{hosts.PODS}/{name}/eviction", _JSON, json.dumps(body)]
        by_node.setdefault(pod["spec"]["nodeName"], []).append(request)
    return [json.dumps(requests) for requests in by_node.values()]
