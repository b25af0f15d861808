"""The real kubectl and AWS CLI, for running the commands that we print and document."""

import os
import subprocess

from nodetender_cdk import programs


def shell(command, environment):
    """Runs a line as a user would paste it, with nothing of this machine's configuration."""
    folders = [str(programs.install(package)) for package in ("awscli=2", "kubernetes-client=1.34")]
    path = {"PATH": os.pathsep.join([*folders, os.defpath]), "AWS_PAGER": ""}
    # Version 1 of the AWS CLI ignores AWS_ENDPOINT_URL for SQS, so no version is trusted with it.
    aws = 'aws() { command aws --endpoint-url "$AWS_ENDPOINT_URL" "$@"; }'
    script = f"set -u; {aws}; {command}"
    return subprocess.run(["sh", "-c", script], env=environment | path, capture_output=True, text=True)
