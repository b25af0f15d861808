"""Checks that the functions can reach a cluster and authenticate to it."""

from collections.abc import Mapping
from typing import Any

from nodetender.aws.clients import calling, error_code
from nodetender.errors import Failure
from nodetender.settings import Cluster
from nodetender_cli import entries
from nodetender_cli.deployed import Canary
from nodetender_cli.doctor.finding import Check, fail, ok, warn
from nodetender_cli.session import CliSession

_NETWORK_FIX = (
    "Set `network` in the settings to subnets that reach the API server, let their security group in on "
    "port 443, and deploy."
)


def authentication(session: CliSession, cluster: Cluster, *, required: bool = False) -> Check:
    if not session.sees_in_eks(cluster):
        return
    region = cluster.region or session.aws.region
    if not (found := describe(session, cluster)):
        yield (fail if required or session.knows_settings or not session.deployed else warn)(
            f"EKS has no cluster {cluster.name} in {region}",
            "Check the name and the Region. For a cluster elsewhere, pass its settings with --config.",
        )
    elif (mode := _mode(found)) == "CONFIG_MAP":
        yield fail(
            "the mode CONFIG_MAP takes no access entries",
            f"This cannot be undone: aws eks update-cluster-config --region {region} --name {cluster.name} "
            "--access-config authenticationMode=API_AND_CONFIG_MAP",
        )
    else:
        yield ok(f"mode {mode}")


def access_entries(session: CliSession, cluster: Cluster) -> Check:
    aws, deployed = session.aws, session.deployed
    found = describe(session, cluster)
    if not found or _mode(found) == "CONFIG_MAP" or not (deployed or cluster.role_arn):
        return
    wanted = entries.entries(cluster, aws.region, deployed)
    wrong = {entry: groups for entry in wanted if entry.group not in ((groups := entry.groups(aws)) or ())}
    for entry, groups in wrong.items():
        fixes = [entry.command("create" if groups is None else "update", *(groups or ()), entry.group)]
        if entries.is_in_another_region(cluster, aws.region):
            fixes = ["Run `nodetender grant`: the stack cannot make entries in another Region."]
        elif deployed and not cluster.role_arn and cluster.name not in deployed.cluster_names:
            # An entry made by hand now would be in the way of the stack's own.
            fixes = [f"Deploy the stack with {cluster.name} in its settings."]
        yield fail(f"no entry puts {entry.principal} in the group {entry.group}", *fixes)
    if not wrong:
        yield ok(f"in the groups {' and '.join(entry.group for entry in wanted)}")


def endpoint(session: CliSession, cluster: Cluster, canaries: Mapping[str, Canary]) -> Check:
    """Only the function can tell whether it gets in. Until it has, the cluster's configuration must do."""
    canary = canaries.get(cluster.name)
    if canary and not canary.error:
        yield ok("the function reaches the cluster")
        return
    by_hand = list(entries.by_hand(cluster, session.aws.region, session.deployed))
    obstacle = _obstacle(session, cluster)
    if canary and "`nodetender grant`" in str(canary.error):
        yield fail(
            f"the function says: {canary.error}", "Run `nodetender grant`. This clears within a minute."
        )
    elif canary:
        route = obstacle or "route" in str(canary.error)
        fixes = (
            [_network_fix(session)]
            if route
            else by_hand or ["Mend what else fails here. This clears within a minute."]
        )
        yield fail(f"the function says: {canary.error}", *fixes)
    elif obstacle:
        yield fail(f"{obstacle}, and the functions would run outside any VPC", _NETWORK_FIX)
    elif canaries:
        yield fail(
            "no recent canary names this cluster",
            f"Deploy the stack with {cluster.name} in its settings, then run `nodetender doctor --wait`.",
        )
    elif by_hand:
        yield warn("the stack cannot set up this kind of access", *by_hand)
    elif not session.deployed:
        yield ok("nothing is in the way; the first canary will tell")


def _network_fix(session: CliSession) -> str:
    if groups := session.deployed and session.deployed.security_groups:
        return f"See that the functions' subnets reach the API server, and that it lets {groups[0]} in."
    return _NETWORK_FIX


def _obstacle(session: CliSession, cluster: Cluster) -> str | None:
    found = describe(session, cluster)
    if not found or session.settings.network:
        return None
    network = found["resourcesVpcConfig"]
    if not network.get("endpointPublicAccess"):
        return "the endpoint is private"
    # A function outside a VPC has no fixed address.
    admitted = network.get("publicAccessCidrs") or ["0.0.0.0/0"]
    return None if "0.0.0.0/0" in admitted else f"the endpoint admits only {', '.join(admitted)}"


def describe(session: CliSession, cluster: Cluster) -> Any:
    if not session.sees_in_eks(cluster):
        return None
    try:
        with calling(f"describe the EKS cluster {cluster.name}"):
            return session.aws.client("eks", cluster.region).describe_cluster(name=cluster.name)["cluster"]
    except Failure as failure:
        if error_code(failure) == "ResourceNotFoundException":
            return None
        raise


def _mode(found: Any) -> str:
    return str(found.get("accessConfig", {}).get("authenticationMode", "CONFIG_MAP"))
