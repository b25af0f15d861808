"""The floors: the same requests, with names and preconditions known beforehand, by the minimal client.

It has the function's own role and RBAC, and as many containers. The requests are written out here, and not
taken from the product, so that tuning the product cannot move them.
"""

import json

from botocore.credentials import Credentials

from nodetender.aws.access import Token
from nodetender.core.model.mark import ANNOTATION
from nodetender.core.model.objects import EXCLUSION_LABEL
from nodetender_local.identities import REGION
from tests.bench import hosts
from tests.bench.functions import Probed
from tests.bench.sites import each

_JSON = {"Content-Type": "application/json"}
_MERGE = {"Content-Type": "application/merge-patch+json"}


def minimal_client(rig, site, token=None):
    role = rig.consumer.role
    signer = Token(Credentials(role.access_key, role.secret_key, role.session_token), REGION, site.name)
    environment = {
        "BENCH_HANDLER": "floor:handler",
        "FLOOR_ADDRESS": site.cluster.endpoint.removeprefix("https://"),
        "FLOOR_CA": site.cluster.ca,
        "FLOOR_TOKEN": token or signer(),
    }
    return Probed(rig, rig.consumer, environment)


def drains(site, warned, as_left):
    """For each host its cordon, and then its pods' evictions side by side.

    `as_left` are the Nodes as the product left them, so that the marks are its own.
    """

    def message(host):
        method, path = host.cordon
        metadata = {
            "resourceVersion": site.cluster.get(path)["metadata"]["resourceVersion"],
            "annotations": {ANNOTATION: as_left[host.node]["metadata"]["annotations"][ANNOTATION]},
            "labels": {EXCLUSION_LABEL: "true"},
        }
        cordon = [method, path, _MERGE, json.dumps({"metadata": metadata, "spec": {"unschedulable": True}})]
        return json.dumps([[cordon], [_eviction(pod) for pod in site.pods.get(host, ())]])

    return each(message, warned)


def claim_deletes(site, warned):
    def message(host):
        uid = site.cluster.get(f"{hosts.CLAIMS}/{host.claim}")["metadata"]["uid"]
        options = {"preconditions": {"uid": uid}, "propagationPolicy": "Background"}
        return json.dumps([[[*host.claim_delete, _JSON, json.dumps(options)]]])

    return each(message, warned)


def lists(*paths):
    """One message, whose lists go side by side."""
    return json.dumps([[["GET", path, {}, None] for path in paths]])


def _eviction(pod):
    body = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": "default"},
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
    }
    return [*pod.eviction, _JSON, json.dumps(body)]
