"""Builds what both functions need from Lambda's environment."""

import os
from pathlib import Path

from nodetender.aws.clients import Aws
from nodetender.deployment import SETTINGS_FILE, Deployment
from nodetender.locate.fleet import Fleet
from nodetender.settings import Settings


def wire(aws: Aws) -> tuple[Fleet, Deployment]:
    deployment = Deployment.from_environment(os.environ)
    settings = Settings.model_validate_json(Path(os.environ["LAMBDA_TASK_ROOT"], SETTINGS_FILE).read_bytes())
    # Loading a client takes longer than a live warning will wait for EC2.
    aws.client("ec2")
    return Fleet(settings.renamed(deployment.cluster_names), aws), deployment
