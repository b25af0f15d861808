"""EKS, in front of the real API servers."""

from typing import TYPE_CHECKING, Any

from moto.core.exceptions import ServiceException
from moto.core.responses import ActionResult, BaseResponse, EmptyResult

from nodetender_local.kube import kubeconfig
from nodetender_local.kube.cluster import Cluster

if TYPE_CHECKING:
    from nodetender_local.aws.cloud import Cloud


class EksCluster:
    def __init__(self, cluster: Cluster, account: str, region: str, vpc_id: str) -> None:
        self.access = cluster.access
        self.region = region
        self.zonal_shifts: list[dict[str, Any]] = []  # as GetManagedResource gives them
        self.autoshifts: list[dict[str, Any]] = []
        self.description: dict[str, Any] = {  # what DescribeCluster answers; a test may edit it
            "name": cluster.name,
            "arn": f"arn:aws:eks:{region}:{account}:cluster/{cluster.name}",
            "status": "ACTIVE",
            "version": "1.34",
            "endpoint": cluster.endpoint,
            "certificateAuthority": {"data": kubeconfig.encode(cluster.ca)},
            "accessConfig": {"authenticationMode": "API"},
            "zonalShiftConfig": {"enabled": True},
            "resourcesVpcConfig": {
                "vpcId": vpc_id,
                "endpointPublicAccess": True,
                "endpointPrivateAccess": False,
                "publicAccessCidrs": ["0.0.0.0/0"],
            },
        }


class Responses(BaseResponse):
    """Accounts are not told apart here. A function that has to assume a role is held to that by IAM."""

    cloud: "Cloud"

    def __init__(self) -> None:
        super().__init__(service_name="eks")
        self.automated_parameter_parsing = True

    def list_clusters(self) -> ActionResult:
        return ActionResult({"clusters": list(self._clusters())})

    def describe_cluster(self) -> ActionResult:
        return ActionResult({"cluster": self._cluster(self._get_param("name")).description})

    def list_access_entries(self) -> ActionResult:
        return ActionResult({"accessEntries": list(self._entries())})

    def create_access_entry(self) -> ActionResult:
        if self._get_param("principalArn") in self._entries():
            raise ServiceException("ResourceInUseException", "The specified access entry is already in use.")
        return self._write_entry()

    def update_access_entry(self) -> ActionResult:
        self._principal()
        return self._write_entry()

    def describe_access_entry(self) -> ActionResult:
        arn = self._principal()
        entry = {"principalArn": arn, "kubernetesGroups": self._entries()[arn], "type": "STANDARD"}
        return ActionResult({"accessEntry": entry | {"clusterName": self._get_param("clusterName")}})

    def delete_access_entry(self) -> ActionResult:
        del self._entries()[self._principal()]
        return EmptyResult()

    def _write_entry(self) -> ActionResult:
        self._entries()[self._get_param("principalArn")] = self._get_param("kubernetesGroups", [])
        return self.describe_access_entry()

    def _principal(self) -> str:
        arn: str = self._get_param("principalArn")
        if arn not in self._entries():
            raise ServiceException(
                "ResourceNotFoundException", "The specified principalArn could not be found."
            )
        return arn

    def _entries(self) -> dict[str, list[str]]:
        cluster = self._cluster(self._get_param("clusterName"))
        if cluster.description["accessConfig"]["authenticationMode"] == "CONFIG_MAP":
            raise ServiceException(
                "InvalidRequestException",
                "The cluster's authentication mode must be set to one of [API, API_AND_CONFIG_MAP].",
            )
        return cluster.access

    def _cluster(self, name: str) -> EksCluster:
        if name not in self._clusters():
            raise ServiceException("ResourceNotFoundException", f"No cluster found for name: {name}.")
        return self._clusters()[name]

    def _clusters(self) -> dict[str, EksCluster]:
        return {name: cluster for name, cluster in self.cloud.eks.items() if cluster.region == self.region}
