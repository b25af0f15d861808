"""The app that `cdk.json` runs: one stack, from `-c cluster=NAME` or `-c config=PATH`."""

import json
import os
import re
import sys
from pathlib import Path

from nodetender.errors import SettingsError
from nodetender.settings import Settings
from nodetender.settings import file as settings_file
from nodetender_cdk import programs

STACK = "nodetender"
DESCRIPTION = "Drains Kubernetes nodes when EC2 takes their machines away."


def main() -> None:
    # Read without aws_cdk, so that a mistake shows before the seconds that importing it takes.
    context = json.loads(os.environ.get("CDK_CONTEXT_JSON", "{}"))
    config, cluster, stack = (str(context.get(key, "")) for key in ("config", "cluster", "stack"))
    try:
        settings = settings_file.load_to_deploy(Path(config) if config else None, cluster)
        # The CDK CLI says here where its credentials would deploy.
        place = os.environ.get("CDK_DEFAULT_ACCOUNT"), os.environ.get("CDK_DEFAULT_REGION")
        if why := settings.out_of_place(*place):
            raise SettingsError(f"{why}. Set AWS_PROFILE or AWS_REGION.")
        synth(settings, Path(os.environ.get("CDK_OUTDIR", "cdk.out")), stack_name=stack or STACK)
    except (SettingsError, programs.InstallError) as error:
        sys.exit(f"nodetender: {error}")


def synth(settings: Settings, outdir: Path, architecture: str = "arm64", stack_name: str = STACK) -> Path:
    """Writes the cloud assembly to `outdir`, and returns the path of the stack's template."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9-]{0,127}", stack_name):
        raise SettingsError("stack: should be letters, digits and hyphens, starting with a letter")
    programs.ensure_node()
    from aws_cdk import App, Stack, aws_lambda

    from nodetender_cdk.construct import NodeTender

    app = App(outdir=str(outdir.resolve()))
    stack = Stack(app, stack_name, description=DESCRIPTION, tags=settings.tags)
    processors = {"arm64": aws_lambda.Architecture.ARM_64, "x86_64": aws_lambda.Architecture.X86_64}
    tender = NodeTender(stack, "Tender", settings=settings, architecture=processors[architecture])
    for key, output in tender.outputs.items():
        output.override_logical_id(key)
    return Path(app.synth().get_stack_artifact(stack.artifact_id).template_full_path)


if __name__ == "__main__":
    main()
