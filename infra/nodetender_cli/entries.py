"""How a cluster must know the functions: by access entries, a mapping, or a ServiceAccount's token."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nodetender.aws.clients import Aws, calling, error_code
from nodetender.errors import Failure
from nodetender.kube import rbac
from nodetender.settings import AuthMethod, Cluster
from nodetender_cli.deployed import Deployed

_ROLES_TO_COME = {rbac.CONSUMER_GROUP: "<ConsumerRoleArn>", rbac.SWEEP_GROUP: "<SweepRoleArn>"}


@dataclass(frozen=True)
class Entry:
    """An EKS access entry that should exist."""

    cluster: str
    region: str
    principal: str
    group: str

    def groups(self, aws: Aws) -> list[str] | None:
        """Those that it gives now, or None if there is no such entry."""
        try:
            found = self._call(aws, "describe")["accessEntry"]
        except Failure as failure:
            if error_code(failure) == "ResourceNotFoundException":
                return None
            raise
        return list(found.get("kubernetesGroups", ()))

    def ensure(self, aws: Aws) -> str:
        groups = self.groups(aws)
        if groups and self.group in groups:
            return "unchanged"
        verb = "create" if groups is None else "update"
        self._call(aws, verb, kubernetesGroups=[*(groups or ()), self.group])
        return f"{verb}d"

    def command(self, verb: str, *groups: str) -> str:
        which = f"--region {self.region} --cluster-name {self.cluster} --principal-arn {self.principal}"
        return f"aws eks {verb}-access-entry {which}" + (
            f" --kubernetes-groups {' '.join(groups)}" if groups else ""
        )

    def _call(self, aws: Aws, verb: str, **more: Any) -> Any:
        with calling(f"{verb} an access entry of {self.cluster}"):
            call = getattr(aws.client("eks", self.region), f"{verb}_access_entry")
            return call(clusterName=self.cluster, principalArn=self.principal, **more)


def entries(cluster: Cluster, region: str, deployed: Deployed | None) -> list[Entry]:
    return [
        Entry(cluster.name, cluster.region or region, principal, group)
        for group, principal in principals(cluster, deployed).items()
        if cluster.auth_method is AuthMethod.EKS
    ]


def principals(cluster: Cluster, deployed: Deployed | None) -> dict[str, str]:
    """Who calls the cluster, by group. With `role_arn`, both functions call as that role."""
    if cluster.role_arn:
        return {rbac.CONSUMER_GROUP: cluster.role_arn}
    return deployed.roles if deployed else _ROLES_TO_COME


def is_in_another_region(cluster: Cluster, region: str) -> bool:
    """CloudFormation cannot make the entries of such a cluster, but `grant` can."""
    return (
        cluster.auth_method is AuthMethod.EKS
        and not cluster.role_arn
        and cluster.region not in (None, region)
    )


def by_hand(cluster: Cluster, region: str, deployed: Deployed | None) -> Iterator[str]:
    """The steps that neither the stack nor `grant` can take."""
    if cluster.role_arn:
        roles = " and ".join((deployed.roles if deployed else _ROLES_TO_COME).values())
        rights = "eks:DescribeCluster and, with zonal shift enabled, arc-zonal-shift:GetManagedResource"
        describe = f", and allow it {rights}" if cluster.auth_method is AuthMethod.EKS else ""
        yield f"Let {roles} assume {cluster.role_arn}{describe}."
        for entry in entries(cluster, region, deployed):
            yield f"In that role's account, run: {entry.command('create', entry.group)}"
    if cluster.auth_method is AuthMethod.AUTHENTICATOR:
        for group, role in principals(cluster, deployed).items():
            mapping = f"{{rolearn: {role}, username: {group}, groups: [{group}]}}"
            yield f"Add to aws-iam-authenticator's mapRoles: {mapping}"
    if cluster.auth_method is AuthMethod.KUBECONFIG:
        token = (
            f"kubectl -n {rbac.LEASE_NAMESPACE} get secret {rbac.TOKEN_SECRET} -o jsonpath={{.data.token}}"
        )
        yield (
            f"Store in {cluster.kubeconfig_secret} a kubeconfig with the server, its "
            f"certificate-authority-data and this token: {token} | base64 -d"
        )
