"""The consumer and the sweep, what starts them, and their log."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

from aws_cdk import Duration, RemovalPolicy, Stack
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from constructs import Construct

from nodetender.deployment import CONSUMER_TIMEOUT_SECONDS, SWEEP_TIMEOUT_SECONDS, Deployment
from nodetender.settings import Settings
from nodetender_cdk import bundle
from nodetender_cdk.network import Placement
from nodetender_cdk.queues import Queues

MEMORY_MB = 1024  # for the share of a processor that comes with it
BATCH_SIZE = 10  # more would need a batching window, which can hold a warning for 20 s
CHANGES_CONCURRENCY = 5  # leaves room for warnings even under a new account's quota of 10


class Functions(Construct):
    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        settings: Settings,
        deployment: Deployment,
        queues: Queues,
        placement: Placement,
        key: kms.IKey | None,
        architecture: lambda_.Architecture,
    ) -> None:
        super().__init__(scope, id)
        self.log_group = self._log_group(key, settings.log_retention)
        self.consumer_role, self.sweep_role = (
            iam.Role(self, name, assumed_by=iam.ServicePrincipal("lambda.amazonaws.com"))
            for name in ("ConsumerRole", "SweepRole")
        )

        def function(
            name: str, role: iam.Role, seconds: int, loop: lambda_.RecursiveLoop | None = None
        ) -> lambda_.Function:
            return lambda_.Function(
                self,
                name,
                description=f"The {name.lower()} of {deployment.name}",
                code=code,
                handler=f"nodetender_functions.{name.lower()}.handler",
                runtime=lambda_.Runtime(f"python{bundle.PYTHON}", lambda_.RuntimeFamily.PYTHON),
                architecture=architecture,
                memory_size=MEMORY_MB,
                timeout=Duration.seconds(seconds),
                environment=deployment.to_environment(),
                role=role,
                log_group=self.log_group,
                recursive_loop=loop,
                vpc=placement.vpc,
                vpc_subnets=placement.subnets,
                security_groups=placement.security_groups,
            )

        with TemporaryDirectory(prefix="nodetender-") as folder:  # CDK copies it into the assembly
            bundle.build(settings, Path(folder), architecture.name)
            code = lambda_.Code.from_asset(folder)
            # Follow-ups are a chain of messages to itself, which Lambda would cut after 16.
            self.consumer = function(
                "Consumer", self.consumer_role, CONSUMER_TIMEOUT_SECONDS, lambda_.RecursiveLoop.ALLOW
            )
            self.sweep = function("Sweep", self.sweep_role, SWEEP_TIMEOUT_SECONDS)

        self.mappings = [
            self.consumer.add_event_source_mapping(
                name,
                event_source_arn=queue.queue_arn,
                batch_size=BATCH_SIZE,
                report_batch_item_failures=True,
                max_concurrency=cap,
            )
            for name, queue, cap in (
                ("Warnings", queues.warnings, None),
                ("Changes", queues.changes, CHANGES_CONCURRENCY),
            )
        ]

        # A sweep times out before the next is due, and that next one is its only retry. Reserving
        # concurrency instead would fail the deploy in an account that has none to spare.
        minute = Duration.minutes(1)
        self.sweep.configure_async_invoke(retry_attempts=0, max_event_age=minute)
        events.Rule(
            self,
            "SweepSchedule",
            schedule=events.Schedule.rate(minute),
            targets=[targets.LambdaFunction(self.sweep, max_event_age=minute)],
        )

    def _log_group(self, key: kms.IKey | None, retention: int | str) -> logs.LogGroup:
        if key:
            stack = Stack.of(self)
            # The group cannot be named here: it is made after the key, and with the key's permission.
            groups = stack.format_arn(service="logs", resource="log-group:*")
            key.add_to_resource_policy(
                iam.PolicyStatement(
                    principals=[iam.ServicePrincipal(f"logs.{stack.region}.amazonaws.com")],
                    actions=[
                        "kms:Decrypt",
                        "kms:Describe*",
                        "kms:Encrypt",
                        "kms:GenerateDataKey*",
                        "kms:ReEncrypt*",
                    ],
                    resources=["*"],
                    conditions={"ArnLike": {"kms:EncryptionContext:aws:logs:arn": groups}},
                )
            )
        # It says why each node was drained, which is still asked after the stack is gone.
        group = logs.LogGroup(self, "Log", removal_policy=RemovalPolicy.RETAIN, encryption_key=key)
        resource = cast(logs.CfnLogGroup, group.node.default_child)
        resource.retention_in_days = retention if isinstance(retention, int) else None
        return group
