"""The ways into a cluster: EKS, aws-iam-authenticator, or a kubeconfig in Secrets Manager."""

import base64
import re
import time
from functools import cache, lru_cache
from typing import Any

from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import AssumeRoleCredentialFetcher, DeferredRefreshableCredentials
from botocore.loaders import create_loader

from nodetender.aws.clients import Aws, calling
from nodetender.errors import Failure
from nodetender.kube.connection import Connection, from_kubeconfig, trusting
from nodetender.settings import Cluster
from nodetender.settings.model import MAX_CLUSTERS

TOKEN_SECONDS = 300  # well under the 15 minutes that a token lasts


def connect(aws: Aws, cluster: Cluster) -> Connection:
    """Reads the address, CA and credentials afresh."""
    if cluster.kubeconfig_secret:
        return _from_secret(aws, cluster.name, cluster.kubeconfig_secret)
    region = cluster.region or aws.region
    credentials = _assume(aws, cluster.role_arn) if cluster.role_arn else aws.session.get_credentials()
    if not credentials:
        raise Failure(f"{cluster.name}: there are no AWS credentials")
    token = Token(credentials, region, cluster.cluster_id or cluster.name)
    if cluster.endpoint:
        return Connection(cluster.endpoint.rstrip("/"), trusting(cluster.ca), token)
    with calling(f"describe the EKS cluster {cluster.name}"):
        found = client_for(aws, cluster, "eks").describe_cluster(name=cluster.name)["cluster"]
    ca = found.get("certificateAuthority", {}).get("data")
    if not (ca and found.get("endpoint")):
        raise Failure(f"{cluster.name}: has no endpoint yet; its status is {found.get('status')}")
    vpc_id = found.get("resourcesVpcConfig", {}).get("vpcId")
    return Connection(found["endpoint"], trusting(base64.b64decode(ca).decode()), token, vpc_id=vpc_id)


def client_for(aws: Aws, cluster: Cluster, service: str) -> Any:
    """In the cluster's own account and Region."""
    if not cluster.role_arn:
        return aws.client(service, cluster.region)
    key, secret, token, *_ = _assume(aws, cluster.role_arn).get_frozen_credentials()
    credentials = {"aws_access_key_id": key, "aws_secret_access_key": secret, "aws_session_token": token}
    return aws.new_client(service, cluster.region or aws.region, **credentials)


class Token:
    """An EKS token: a presigned STS request that is good for one cluster. Making one calls nothing."""

    def __init__(self, credentials: Any, region: str, cluster_id: str) -> None:
        self._credentials = credentials
        self._region = region
        self._cluster_id = cluster_id
        self._cached = ("", 0.0)

    def __call__(self) -> str:
        # By the wall clock, because Lambda freezes a container between invocations.
        if time.time() - self._cached[1] > TOKEN_SECONDS:
            self._cached = self._mint(), time.time()
        return self._cached[0]

    def _mint(self) -> str:
        request = AWSRequest(
            "GET",
            f"https://{_sts_host(self._region)}/?Action=GetCallerIdentity&Version=2011-06-15",
            headers={"x-k8s-aws-id": self._cluster_id},
        )
        with calling(f"get credentials for {self._cluster_id}"):
            credentials = self._credentials.get_frozen_credentials()
        SigV4QueryAuth(credentials, "sts", self._region, expires=60).add_auth(request)
        return "k8s-aws-v1." + base64.urlsafe_b64encode(str(request.url).encode()).decode().rstrip("=")


@cache
def _sts_host(region: str) -> str:
    """Not a client's endpoint, which settings can point elsewhere: the authenticator takes only STS's own."""
    partitions = create_loader().load_data("partitions")["partitions"]
    domains = (one["outputs"]["dnsSuffix"] for one in partitions if re.match(one["regionRegex"], region))
    return f"sts.{region}.{next(domains, 'amazonaws.com')}"


@lru_cache(maxsize=MAX_CLUSTERS)  # they renew themselves
def _assume(aws: Aws, role_arn: str) -> DeferredRefreshableCredentials:
    fetcher = AssumeRoleCredentialFetcher(
        client_creator=lambda *_, **__: aws.client("sts"),
        source_credentials=aws.session.get_credentials(),
        role_arn=role_arn,
        extra_args={"RoleSessionName": "nodetender"},
    )
    return DeferredRefreshableCredentials(fetcher.fetch_credentials, "assume-role")


def _from_secret(aws: Aws, name: str, arn: str) -> Connection:
    with calling(f"read the kubeconfig of {name}"):
        secret = aws.client("secretsmanager", arn.split(":")[3]).get_secret_value(SecretId=arn)
    return from_kubeconfig(secret.get("SecretString") or secret["SecretBinary"], f"{name}: the secret")
