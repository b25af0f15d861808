"""The public construct, which puts the parts together."""

from collections.abc import Mapping, Sequence
from typing import Any

from aws_cdk import CfnOutput, Fn, Names, Stack, Tags
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_sns as sns
from constructs import Construct

from nodetender.deployment import Deployment
from nodetender.kube import rbac
from nodetender.settings import Settings
from nodetender_cdk import company, outputs, permissions
from nodetender_cdk.alarms import Alarms
from nodetender_cdk.clusters import ClusterLike, Clusters, ClustersLike
from nodetender_cdk.dashboard import dashboard
from nodetender_cdk.functions import Functions
from nodetender_cdk.network import Placement, place
from nodetender_cdk.queues import Queues, admit_only
from nodetender_cdk.review import readable_settings
from nodetender_cdk.rules import Rules
from nodetender_cdk.signals import Signals


class NodeTender(Construct):
    """Tends the nodes of these clusters whose instances live in the stack's account and Region.

        NodeTender(stack, "Tender", clusters=["prod"])

    `clusters` takes names and CDK's cluster objects, besides any that `settings` lists. To give a cluster
    object settings of its own, say which entry it is:

        settings = {"clusters": [{"name": "prod", "policy": {"rebalance": "drain"}}]}
        tender = NodeTender(stack, "Tender", clusters={"prod": cluster}, settings=settings)
        cluster.add_manifest("NodeTender", *tender.rbac(cluster))

    `encryption_key` encrypts the queues and the log. CDK cannot edit an imported key's policy, so that must
    already admit EventBridge and CloudWatch Logs. With `vpc`, let `security_groups` reach the API servers.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        clusters: ClustersLike = (),
        settings: Settings | Mapping[str, Any] | None = None,
        vpc: ec2.IVpc | None = None,
        vpc_subnets: ec2.SubnetSelection | None = None,
        security_groups: Sequence[ec2.ISecurityGroup] | None = None,
        permissions_boundary: iam.IManagedPolicy | None = None,
        encryption_key: kms.IKey | None = None,
        alarm_topic: sns.ITopic | None = None,
        architecture: lambda_.Architecture | None = None,
    ) -> None:
        super().__init__(scope, id)
        self._clusters = listed = Clusters(self, "Clusters", clusters, settings)
        self.settings = listed.settings
        self.installation_name = Names.unique_resource_name(
            self, max_length=128, separator="-", allowed_special_characters="-"
        )
        placement = place(self, Placement(vpc, vpc_subnets, security_groups), self.settings.network)
        company.keep_to_place(self, self.settings)
        for key, value in (self.settings.tags or {}).items():
            Tags.of(self).add(key, value)
        if boundary := company.boundary(self, permissions_boundary, self.settings):
            iam.PermissionsBoundary.of(self).apply(boundary)
        encryption_key = company.key(self, encryption_key, self.settings)
        if not alarm_topic and self.settings.alarm_topic_arn:
            alarm_topic = sns.Topic.from_topic_arn(self, "AlarmTopic", self.settings.alarm_topic_arn)

        queues = Queues(self, "Queues", encryption_key)
        rules = Rules(self, "Rules", queues, self.settings.track_instances)
        functions = Functions(
            self,
            "Functions",
            settings=self.settings,
            deployment=Deployment(
                name=self.installation_name,
                warnings_queue=queues.warnings.queue_url,
                changes_queue=queues.changes.queue_url,
                dead_letter_queue=queues.dead_letters.queue_url,
                tracking_rules=tuple(rule.ref for rule in rules.tracking),
                cluster_names=listed.real_names,
            ),
            queues=queues,
            placement=placement,
            key=encryption_key,
            architecture=architecture or lambda_.Architecture.ARM_64,
        )

        consumer, sweep = functions.consumer_role, functions.sweep_role
        permissions.for_consumer(consumer, self.settings, queues)
        permissions.for_sweep(sweep, queues, rules.tracking)
        for role in (consumer, sweep):
            permissions.for_both(role, listed, functions.log_group, encryption_key, bool(placement.vpc))
        admit_only(queues.warnings, [*rules.warnings, rules.heartbeat], [consumer])
        admit_only(queues.changes, rules.changes, [consumer, sweep])
        admit_only(
            queues.dead_letters,
            [*rules.warnings, *rules.changes],
            [consumer],
            [queues.warnings, queues.changes],
        )
        listed.admit(consumer, sweep)

        signals = Signals(self.installation_name)
        alarms = Alarms(self, "Alarms", signals, alarm_topic)
        alarms.watch_queues(queues)
        alarms.watch_rules(rules)
        alarms.watch_functions(functions)
        alarms.watch_clusters(listed)
        alarms.node.add_dependency(*functions.mappings)  # so that their warm-up starts with the consumer

        self.warnings_queue = queues.warnings
        self.changes_queue = queues.changes
        self.dead_letter_queue = queues.dead_letters
        self.consumer = functions.consumer
        self.sweep = functions.sweep
        self.log_group = functions.log_group
        self.security_groups = list(placement.security_groups or ())
        self.alarms = alarms.by_name
        self.dashboard = dashboard(self, signals, queues, functions, self.alarms)
        self.outputs = self._outputs(
            InstallationName=self.installation_name,
            WarningsQueueUrl=self.warnings_queue.queue_url,
            ChangesQueueUrl=self.changes_queue.queue_url,
            DeadLetterQueueUrl=self.dead_letter_queue.queue_url,
            LogGroupName=self.log_group.log_group_name,
            ConsumerName=self.consumer.function_name,
            SweepName=self.sweep.function_name,
            ConsumerRoleArn=consumer.role_arn,
            SweepRoleArn=sweep.role_arn,
            DashboardName=self.dashboard.dashboard_name,
            RealClusterNames=Stack.of(self).to_json_string(listed.real_names),
        )
        if self.security_groups:
            ids = Fn.join(",", [group.security_group_id for group in self.security_groups])
            self.outputs |= self._outputs(SecurityGroupId=ids)
        Stack.of(self).add_metadata(*outputs.settings_entry(self.installation_name, self.settings))
        for key, value in readable_settings(self.settings).items():
            Stack.of(self).add_metadata(f"{self.installation_name} {key}", value)

    def rbac(self, cluster: ClusterLike) -> list[rbac.Manifest]:
        """What `nodetender grant` would apply to this cluster."""
        return rbac.manifests(self.settings, self._clusters.find(cluster))

    def _outputs(self, **values: str) -> dict[str, CfnOutput]:
        return {
            key: CfnOutput(
                self, key, value=value, description=outputs.description(self.installation_name, key)
            )
            for key, value in values.items()
        }
