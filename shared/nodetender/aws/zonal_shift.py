"""The zones that an EKS cluster is shifted away from, by hand, by AWS, or in a practice run."""

from nodetender.aws.access import client_for
from nodetender.aws.clients import Aws, calling
from nodetender.settings import AuthMethod, Cluster


def shifted_zones(aws: Aws, cluster: Cluster) -> frozenset[str]:
    """By zone id. The service's events would not do: none is sent when a shift expires."""
    if cluster.auth_method is not AuthMethod.EKS:
        return frozenset()
    with calling(f"ask whether {cluster.name} is under a zonal shift"):
        described = client_for(aws, cluster, "eks").describe_cluster(name=cluster.name)["cluster"]
        if not described.get("zonalShiftConfig", {}).get("enabled"):
            return frozenset()
        service = client_for(aws, cluster, "arc-zonal-shift")
        found = service.get_managed_resource(resourceIdentifier=described["arn"])
    shifts = (*found.get("zonalShifts", ()), *found.get("autoshifts", ()))
    return frozenset(shift["awayFrom"] for shift in shifts if shift["appliedStatus"] == "APPLIED")
