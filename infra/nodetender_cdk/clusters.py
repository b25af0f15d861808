"""The clusters as the construct is given them, and the functions' access entries in them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from aws_cdk import CfnCondition, Fn, Stack, Token, aws_eks, aws_eks_v2
from aws_cdk import aws_iam as iam
from constructs import Construct

from nodetender.errors import SettingsError
from nodetender.kube import rbac
from nodetender.settings import AuthMethod, Cluster, Settings
from nodetender.settings.file import validate

ClusterLike: TypeAlias = str | aws_eks.ICluster | aws_eks_v2.ICluster
ClustersLike: TypeAlias = Sequence[ClusterLike] | Mapping[str, ClusterLike]


class Clusters(Construct):
    """Joins `clusters` to the settings' own.

    The settings are written at synth, when a cluster that CDK makes has no name yet. It goes by a stand-in
    there, and `real_names` tells the functions at deploy time what that stands for.
    """

    def __init__(
        self, scope: Construct, id: str, clusters: ClustersLike, settings: Settings | Mapping[str, Any] | None
    ) -> None:
        super().__init__(scope, id)
        if isinstance(clusters, str):
            raise SettingsError(f"{scope.node.path}: clusters: should be a list")
        if isinstance(clusters, Mapping):
            named = [(name, _name_of(cluster)) for name, cluster in clusters.items()]
        else:
            named = [(self._stand_in(cluster), _name_of(cluster)) for cluster in clusters]
        self.real_names = {name: real for name, real in named if name != real}

        given = json.loads(settings.to_json()) if isinstance(settings, Settings) else dict(settings or {})
        own = validate(given, scope.node.path).clusters if given.get("clusters") else ()
        added = [name for name, _ in named if name not in {cluster.name for cluster in own}]
        given["clusters"] = [*own, *added]
        self.settings = validate(given, scope.node.path)

    def real_name(self, cluster: Cluster) -> str:
        return self.real_names.get(cluster.name, cluster.name)

    def find(self, wanted: ClusterLike) -> Cluster:
        for cluster in self.settings.clusters:
            if _name_of(wanted) in (cluster.name, self.real_name(cluster)):
                return cluster
        raise SettingsError(f"{self.node.path}: {_name_of(wanted)!r} is not listed")

    def admit(self, consumer: iam.IRole, sweep: iam.IRole) -> None:
        """Puts the roles in their groups. CloudFormation can only in the stack's own account and Region."""
        region = Stack.of(self).region
        for cluster in self.settings.clusters:
            if cluster.auth_method is not AuthMethod.EKS or cluster.role_arn:
                continue
            if cluster.region and not Token.is_unresolved(region) and cluster.region != region:
                continue
            for role, group in ((consumer, rbac.CONSUMER_GROUP), (sweep, rbac.SWEEP_GROUP)):
                entry = aws_eks.CfnAccessEntry(
                    self,
                    f"{cluster.name}:{group}",
                    cluster_name=self.real_name(cluster),
                    principal_arn=role.role_arn,
                    kubernetes_groups=[group],
                    type="STANDARD",
                )
                if cluster.region and Token.is_unresolved(region):
                    entry.cfn_options.condition = self._deployed_in(cluster.region)

    def _deployed_in(self, region: str) -> CfnCondition:
        if isinstance(made := self.node.try_find_child(region), CfnCondition):
            return made
        return CfnCondition(self, region, expression=Fn.condition_equals(Stack.of(self).region, region))

    def _stand_in(self, cluster: ClusterLike) -> str:
        if not Token.is_unresolved(name := _name_of(cluster)):
            return name
        if isinstance(cluster, str):
            raise SettingsError(
                f"{self.node.path}: a name that is known only at deploy time needs a stand-in: "
                'pass clusters={"prod": name}'
            )
        return f"cdk-{cluster.node.addr[2:10]}"  # not its position, which would tie access entries to order


def _name_of(cluster: ClusterLike) -> str:
    return cluster if isinstance(cluster, str) else cluster.cluster_name
