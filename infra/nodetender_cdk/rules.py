"""Which events reach which queue."""

from typing import Any

from aws_cdk import Aws
from aws_cdk import aws_events as events
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from nodetender.core.events import patterns
from nodetender.deployment import TRACKING_RULES, only_from, state_change_pattern
from nodetender_cdk.queues import Queues

WARNINGS, CHANGES = patterns(urgent=True), patterns(urgent=False)


class Rules(Construct):
    """Plain CloudFormation rules, because CDK's queue target adds a policy statement for each."""

    def __init__(self, scope: Construct, id: str, queues: Queues, track_instances: bool) -> None:
        super().__init__(scope, id)
        self._dead_letters = events.CfnRule.DeadLetterConfigProperty(arn=queues.dead_letters.queue_arn)
        self.warnings = [self._rule(name, pattern, queues.warnings) for name, pattern in WARNINGS.items()]
        self.changes = [self._rule(name, pattern, queues.changes) for name, pattern in CHANGES.items()]

        # The sweep rewrites these. Until it has, the first one matches every instance.
        self.tracking = [
            self._rule(f"Tracking{n}", state_change_pattern([] if n else None), queues.changes, enabled=not n)
            for n in range(TRACKING_RULES if track_instances else 0)
        ]
        self.changes += self.tracking or [self._rule("StateChanges", state_change_pattern(), queues.changes)]

        # It takes a warning's path, so that silence is an alarm. A late one proves nothing: none is kept.
        self.heartbeat = events.CfnRule(
            self,
            "Heartbeat",
            schedule_expression="rate(1 minute)",
            state="ENABLED",
            targets=[
                events.CfnRule.TargetProperty(
                    id="Queue",
                    arn=queues.warnings.queue_arn,
                    retry_policy=events.CfnRule.RetryPolicyProperty(maximum_event_age_in_seconds=60),
                )
            ],
        )

    def _rule(
        self, name: str, pattern: dict[str, Any], queue: sqs.Queue, enabled: bool = True
    ) -> events.CfnRule:
        target = events.CfnRule.TargetProperty(
            id="Queue", arn=queue.queue_arn, dead_letter_config=self._dead_letters
        )
        return events.CfnRule(
            self,
            name,
            event_pattern=only_from(Aws.ACCOUNT_ID, Aws.REGION, pattern),
            state="ENABLED" if enabled else "DISABLED",
            targets=[target],
        )
