"""A few stacks, each synthesized once."""

import ssl
from pathlib import Path
from types import SimpleNamespace

import certifi
import pytest

from nodetender.settings.model import MAX_CLUSTERS, Settings
from nodetender_cdk import app, programs
from tests.infra.templates import ACCOUNT, REGION, Template

COMPANY = {
    "clusters": ["prod"],
    "policy": {"mode": "dry-run"},
    "account": ACCOUNT,
    "region": REGION,
    "tags": {"team": "platform", "cost-center": "0042"},
    "permissions_boundary": "guard/rails",
    "encryption_key": f"arn:aws:kms:{REGION}:{ACCOUNT}:key/1234abcd-12ab-34cd-56ef-1234567890ab",
    "log_retention": "365d",
    "network": {"vpc_id": "vpc-0a1b2c3d", "subnet_ids": ["subnet-0a1b2c3d"]},
}


@pytest.fixture(scope="session")
def cdk():
    programs.ensure_node()
    import aws_cdk

    return aws_cdk


@pytest.fixture(scope="session")
def synth(tmp_path_factory):
    def synth(settings, architecture="arm64"):
        outdir = tmp_path_factory.mktemp("assembly")
        return Template(app.synth(Settings.model_validate(settings), outdir, architecture))

    return synth


@pytest.fixture(scope="session")
def plain(synth):
    """What `cdk deploy -c cluster=prod` deploys."""
    return synth({"clusters": ["prod"]})


@pytest.fixture(scope="session")
def every_setting():
    any_ca = ssl.create_default_context(cafile=certifi.where()).get_ca_certs(binary_form=True)[0]
    return {
        "clusters": [
            {"name": "prod", "karpenter_queue": f"arn:aws:sqs:{REGION}:{ACCOUNT}:karpenter"},
            {"name": "far", "region": "us-east-2"},
            {"name": "theirs", "role_arn": "arn:aws:iam::444455556666:role/tender"},
            {"name": "kops", "endpoint": "https://api.example.com", "ca": ssl.DER_cert_to_PEM_cert(any_ca)},
            {
                "name": "k3s",
                "kubeconfig_secret": f"arn:aws:secretsmanager:{REGION}:{ACCOUNT}:secret:k3s-AbCdEf",
            },
            {"name": "edge", "kubeconfig_secret": f"arn:aws:secretsmanager:{REGION}:{ACCOUNT}:secret:edge"},
        ],
        "policy": {"replace_drained": True},
        "launch_hooks": ["joined"],
        "track_instances": True,
        "network": {"vpc_id": "vpc-0a1b2c3d", "subnet_ids": ["subnet-0a1b2c3d", "subnet-1a1b2c3d"]},
        "notifications": {"events": True, "topic_arn": f"arn:aws:sns:{REGION}:{ACCOUNT}:news"},
        "alarm_topic_arn": f"arn:aws:sns:{REGION}:{ACCOUNT}:pager",
    }


@pytest.fixture(scope="session")
def full(synth, every_setting):
    """Every feature of the settings at once."""
    return synth(every_setting)


@pytest.fixture(scope="session")
def company(synth):
    """Everything that a company may require."""
    return synth(COMPANY)


@pytest.fixture(scope="session")
def fleet(synth):
    """As many clusters as there may be, with the longest names, and rights that name a resource for each."""
    clusters = [
        {
            "name": f"{number:03}".ljust(100, "x"),
            "karpenter_queue": f"arn:aws:sqs:{REGION}:{ACCOUNT}:{number:080}",
        }
        for number in range(MAX_CLUSTERS)
    ]
    return synth({"clusters": clusters, "track_instances": True})


@pytest.fixture(scope="session")
def own_app(cdk, tmp_path_factory):
    """A user's stack that makes its own cluster and key, and has two installations."""
    from aws_cdk import aws_ec2, aws_eks, aws_eks_v2, aws_iam, aws_kms, aws_sns

    from nodetender_cdk import NodeTender

    # The flag is on in every new CDK app, and regroups our statements.
    context = {"@aws-cdk/aws-iam:minimizePolicies": True}
    root = cdk.App(outdir=str(tmp_path_factory.mktemp("assembly")), context=context)
    stack = cdk.Stack(root, "Platform", env=cdk.Environment(region=REGION))
    vpc = aws_ec2.Vpc(stack, "Vpc", max_azs=2, nat_gateways=1)
    made = aws_eks_v2.Cluster(stack, "Made", version=aws_eks_v2.KubernetesVersion.V1_33, vpc=vpc)
    name = cdk.CfnParameter(stack, "OlderName").value_as_string
    older = aws_eks.Cluster.from_cluster_attributes(stack, "Older", cluster_name=name)
    blue = NodeTender(
        stack,
        "Blue",
        clusters={"web": made},
        settings={"clusters": [{"name": "web", "policy": {"delete_at_deadline": False}}]},
        vpc=vpc,
        permissions_boundary=aws_iam.ManagedPolicy.from_managed_policy_name(stack, "Boundary", "boundary"),
        encryption_key=aws_kms.Key(stack, "Key"),
        alarm_topic=aws_sns.Topic(stack, "Pager"),
    )
    regional = [{"name": "near", "region": REGION}, {"name": "far", "region": "us-east-2"}]
    settings = Settings(clusters=regional, log_retention="forever")
    green = NodeTender(stack, "Green", clusters=[older, "named"], settings=settings)
    template = Template(Path(root.synth().get_stack_by_name("Platform").template_full_path))
    return SimpleNamespace(template=template, blue=blue, green=green, made=made, older=older)
