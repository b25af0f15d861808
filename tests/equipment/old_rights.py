"""A cluster whose functions were upgraded, and whose rights were not."""

from nodetender.kube import rbac
from nodetender.settings import Settings
from nodetender_local.waiting import wait_for


def go_back_to_the_first_rbac(cluster):
    """Release 0.1.0 made only the objects named after the two groups. `stack.grant()` undoes this."""
    settings = Settings(clusters=[cluster.name])
    for manifest in reversed(rbac.manifests(settings, settings.clusters[0])):
        if manifest["metadata"]["name"] not in (rbac.CONSUMER_GROUP, rbac.SWEEP_GROUP):
            cluster.delete(manifest)
    wait_for(lambda: not may(cluster, "patch", "pods"), "the authorizer to notice")


def may(cluster, verb, resource):
    """Whether the consumer may."""
    resource, _, subresource = resource.partition("/")
    what = {"verb": verb, "resource": resource, "subresource": subresource}
    review = {"spec": {"groups": [rbac.CONSUMER_GROUP], "resourceAttributes": what}}
    return cluster.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"][
        "allowed"
    ]


def restore_rights(stack, cluster):
    stack.grant()
    wait_for(lambda: may(cluster, "patch", "pods"), "the authorizer to notice")
