"""What an operator provides around the stack: clusters, grants, and whatever the settings' ARNs name."""

import base64
import re

from moto.secretsmanager.models import secretsmanager_backends

from nodetender.kube import rbac
from nodetender.settings import model
from nodetender_local.aws.cloud import Cloud
from nodetender_local.aws.eks import EksCluster
from nodetender_local.identities import ACCOUNT
from nodetender_local.kube import kubeconfig
from nodetender_local.kube.cluster import Cluster
from nodetender_local.waiting import wait_for


def provide_targets(settings: model.Settings, cloud: Cloud) -> None:
    for arn in filter(None, (cluster.karpenter_queue for cluster in settings.clusters)):
        region, _, name = arn.split(":")[3:]
        cloud.client("sqs", region=region).create_queue(QueueName=name)
    for arn in filter(None, (settings.notifications.topic_arn, settings.alarm_topic_arn)):
        region, _, name = arn.split(":")[3:]
        cloud.client("sns", region=region).create_topic(Name=name)
    if webhook := settings.notifications.webhook_secret:
        _store_secret(webhook, "Put a URL here.", cloud)


def provide_way_in(listed: model.Cluster, cluster: Cluster, cloud: Cloud, roles: dict[str, str]) -> None:
    """`roles` are the functions' role ARNs, by their group."""
    if listed.kubeconfig_secret:
        _store_kubeconfig(listed.kubeconfig_secret, cluster, cloud)
        return
    region = listed.region or cloud.region
    if listed.auth_method is model.AuthMethod.EKS:
        account = listed.role_arn.split(":")[4] if listed.role_arn else ACCOUNT
        vpc = cloud.ec2.get_default_vpc()
        assert vpc
        cloud.eks[cluster.name] = EksCluster(cluster, account, region, vpc.id)
    # The template cannot map roles in another account or Region, or outside EKS.
    if listed.role_arn:
        cluster.access[listed.role_arn] = [rbac.CONSUMER_GROUP]
    elif listed.auth_method is model.AuthMethod.AUTHENTICATOR or region != cloud.region:
        cluster.access.update({arn: [group] for group, arn in roles.items()})


def _store_kubeconfig(arn: str, cluster: Cluster, cloud: Cloud) -> None:
    path = f"/api/v1/namespaces/{rbac.LEASE_NAMESPACE}/secrets/{rbac.TOKEN_SECRET}"
    token = wait_for(lambda: cluster.get(path).get("data", {}).get("token"), "the ServiceAccount's token")
    context = cluster.admin_context._replace(token=base64.b64decode(token).decode())
    _store_secret(arn, kubeconfig.render(context), cloud)


def _store_secret(arn: str, text: str, cloud: Cloud) -> None:
    region, name = arn.split(":")[3], re.sub(r"-[0-9A-Za-z]{6}$", "", arn.split(":")[6])
    cloud.client("secretsmanager", region=region).create_secret(Name=name, SecretString=text)
    secretsmanager_backends[ACCOUNT][region].secrets[name].arn = arn  # moto makes up its own ending
