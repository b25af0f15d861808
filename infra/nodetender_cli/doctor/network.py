"""Whether a private endpoint's security groups let the functions in."""

from collections.abc import Mapping
from typing import Any

from nodetender.aws.clients import calling
from nodetender.settings import Cluster
from nodetender_cli.deployed import Canary
from nodetender_cli.doctor import access
from nodetender_cli.doctor.finding import Check, fail, ok
from nodetender_cli.session import CliSession

PORT = 443


def security_group(session: CliSession, cluster: Cluster, canaries: Mapping[str, Canary]) -> Check:
    ours = session.deployed.security_groups if session.deployed else []
    is_in_this_region = cluster.region in (None, session.aws.region)  # a rule cannot name a group of another
    found = ours and is_in_this_region and access.describe(session, cluster)
    # In the cluster's VPC its name leads to the private endpoint, also where there is a public one.
    if not found or not (network := found["resourcesVpcConfig"]).get("endpointPrivateAccess"):
        return
    theirs = list(filter(None, [network.get("clusterSecurityGroupId"), *network.get("securityGroupIds", ())]))
    canary = canaries.get(cluster.name)
    if canary and not canary.error:
        yield ok(f"the functions get in from {', '.join(ours)}")
    elif theirs and _admits(session, theirs, ours):
        yield ok(f"{', '.join(ours)} is let in on port {PORT}")
    elif theirs:
        rule = (
            f"--region {session.aws.region} --group-id {theirs[0]} "
            f"--protocol tcp --port {PORT} --source-group {ours[0]}"
        )
        yield fail(
            f"no rule of {', '.join(theirs)} names the functions' group {ours[0]} for port {PORT}",
            f"aws ec2 authorize-security-group-ingress {rule}",
            f"Before you delete the stack: aws ec2 revoke-security-group-ingress {rule}",
        )


def _admits(session: CliSession, theirs: list[str], ours: list[str]) -> bool:
    with calling("read the cluster's security groups"):
        groups = session.aws.client("ec2").describe_security_groups(GroupIds=theirs)["SecurityGroups"]
    return any(
        source["GroupId"] in ours
        for group in groups
        for rule in group["IpPermissions"]
        if _opens_the_port(rule)
        for source in rule["UserIdGroupPairs"]
    )


def _opens_the_port(rule: Any) -> bool:
    if rule["IpProtocol"] == "-1":  # all traffic
        return True
    return bool(rule["IpProtocol"] == "tcp" and rule["FromPort"] <= PORT <= rule["ToPort"])
