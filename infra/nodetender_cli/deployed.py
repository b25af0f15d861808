"""The deployed stack, as its outputs, its template and its log show it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from nodetender.aws.clients import Aws, calling
from nodetender.errors import Failure
from nodetender.kube import rbac
from nodetender.settings import Settings
from nodetender_cdk.outputs import installations, settings_in
from nodetender_cli.log import Log, time_of
from nodetender_cli.newer_settings import understood_part

USUAL_STACK = "nodetender"
SILENCE = timedelta(minutes=3)  # a canary is due every minute


@dataclass(frozen=True)
class Canary:
    """The scheduled test event, as the consumer logged it for one cluster."""

    time: datetime
    error: str | None  # why the function could not use the cluster
    version: str


@dataclass(frozen=True)
class Deployed:
    aws: Aws
    stack: str
    status: str
    changed: datetime
    outputs: Mapping[str, str]

    @property
    def roles(self) -> dict[str, str]:
        """The functions' role ARNs, by the Kubernetes group that each belongs in."""
        return {
            rbac.CONSUMER_GROUP: self.outputs["ConsumerRoleArn"],
            rbac.SWEEP_GROUP: self.outputs["SweepRoleArn"],
        }

    @property
    def log(self) -> Log:
        return Log(self.aws, self.outputs["LogGroupName"])

    def canaries(self, since: datetime) -> dict[str, Canary]:
        """The latest of each cluster."""
        return {
            line["cluster"]: Canary(time_of(line), line.get("error"), line["version"])
            for line in sorted(self.log.search("heartbeat", since), key=time_of)
            if line["message"] == "heartbeat"
        }

    @cached_property
    def template(self) -> Any:
        with calling(f"read the template of stack {self.stack}"):
            return self.aws.client("cloudformation").get_template(StackName=self.stack)["TemplateBody"]

    @property
    def settings(self) -> Settings:
        """As far as this release understands them."""
        return self._understood[0]

    @property
    def unknown_settings(self) -> list[str]:
        """The keys that are left out of `settings`, since only a newer release can read them."""
        return self._understood[1]

    @cached_property
    def _understood(self) -> tuple[Settings, list[str]]:
        try:
            given = json.loads(settings_in(self.template["Metadata"], self.outputs["InstallationName"]))
            settings, unknown = understood_part(given)
        except (LookupError, TypeError, ValueError) as error:
            raise Failure(
                f"the template of stack {self.stack} has lost its settings, or is from a newer release. "
                "Upgrade nodetender, or name the cluster."
            ) from error
        return settings.renamed(json.loads(self.outputs["RealClusterNames"])), unknown

    @property
    def security_groups(self) -> list[str]:
        """The functions', if they run in a VPC."""
        return [id for id in self.outputs.get("SecurityGroupId", "").split(",") if id]

    @property
    def cluster_names(self) -> list[str]:
        return [cluster.name for cluster in self.settings.clusters]


def every_installation(aws: Aws) -> list[Deployed]:
    with calling("list the CloudFormation stacks"):
        return [
            Deployed(aws, one["StackName"], one["StackStatus"], _changed(one), outputs)
            for page in aws.client("cloudformation").get_paginator("describe_stacks").paginate()
            for one in page["Stacks"]
            for outputs in installations(one.get("Outputs", ())).values()
        ]


def find(aws: Aws, name: str | None) -> Deployed | None:
    """The installation that has this name or is in this stack. With no name, the usual or only one."""
    found = every_installation(aws)
    named = [one for one in found if (name or USUAL_STACK) in (one.stack, one.outputs["InstallationName"])]
    if name and not named:
        raise Failure(f"no stack named {name} holds nodetender in {aws.region}")
    if len(chosen := named or found) > 1:
        names = ", ".join(one.outputs["InstallationName"] for one in chosen)
        raise Failure(f"{aws.region} has several installations. Pass --stack with one of: {names}")
    return chosen[0] if chosen else None


def _changed(stack: Mapping[str, Any]) -> datetime:
    changed: datetime = stack.get("LastUpdatedTime") or stack["CreationTime"]
    return changed
