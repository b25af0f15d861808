"""The whole product on loopback: real clusters, AWS as moto, and the real bundle under Lambda's client."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from nodetender.kube import rbac
from nodetender.kube.admission import POD_POLICY, PROBE_POD
from nodetender.settings import Settings
from nodetender_cdk import programs
from nodetender_local import builders, template
from nodetender_local.errors import StartError
from nodetender_local.events import Event
from nodetender_local.identities import OPERATOR, REGION
from nodetender_local.kube.client import ApiError, Client
from nodetender_local.kube.control_plane import ControlPlane
from nodetender_local.lambdas import runtime
from nodetender_local.lambdas.container import FunctionError
from nodetender_local.lambdas.loops import Loops
from nodetender_local.waiting import wait_for

if TYPE_CHECKING:
    from nodetender_local.installation import Installation


class LocalStack:
    """A context manager, which is entered once an event would be handled.

        with LocalStack(Settings(clusters=["red"])) as stack:
            instance = stack.aws.ec2.launch("red")
            node = stack.clusters["red"].create(builders.node(instance))
            stack.put(events.spot_warning(instance.id))

    Without `pollers`, messages stay in their queues for `warnings.pump` and `changes.pump`. Without
    `schedules`, call `heartbeat_schedule.fire` and `sweep_schedule.fire`. The attributes of those two names
    switch each on and off later. Stacks that run in one process at once need different Regions.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        pollers: bool = True,
        schedules: bool = True,
        sweep_every_seconds: float | None = None,
        region: str = REGION,
    ) -> None:
        self.settings = settings
        self.region = region
        self._with_pollers, self._with_schedules = pollers, schedules
        self._sweep_every_seconds = sweep_every_seconds

    def __enter__(self) -> Self:
        with ExitStack() as ending:
            self._start(ending)
            self._ending = ending.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._ending.close()

    def put(self, *events: Event) -> None:
        """Puts envelopes on the default event bus, as AWS would in the stack's Region."""
        for event in events:
            self.aws.bus.put(event | {"region": self.region})

    def client(self, service: str) -> Any:
        """The operator's boto3 client."""
        return self.aws.client(service)

    def grant(self, settings: Settings | None = None) -> None:
        """Applies the RBAC and the admission policies for these settings, by default the stack's own."""
        settings = settings or self.settings
        for listed in settings.clusters:
            for manifest in rbac.manifests(settings, listed):
                self.clusters[listed.name].apply(manifest)
        for listed in settings.clusters:
            wait_for(partial(_enforces_the_policy, self.clusters[listed.name]), "the admission policy")

    def _start(self, ending: ExitStack) -> None:
        hide_the_users_aws_configuration()
        # Downloads come first and one at a time, so that their progress can be read and interrupted.
        programs.ensure_node()
        runtime.install()
        listed = self.settings.clusters
        ids = {cluster.name: cluster.cluster_id or cluster.name for cluster in listed}
        self.control_plane = plane = ControlPlane(ids, cluster_ids=ids)
        ending.callback(plane.close)
        self.clusters = plane.clusters
        self.settings = self._on_loopback(self.settings)

        wait_for_assembly = template.start_synth(self.settings, plane.workspace)
        background = ThreadPoolExecutor(1)
        ending.callback(background.shutdown, wait=False)
        clusters_started = background.submit(self._start_clusters)
        installation = self._start_aws(ending, wait_for_assembly)
        self._name_the_parts(installation)
        ending.callback(self.pollers.stop)
        ending.callback(self.schedules.stop)
        ending.callback(plane.workspace.close)  # first, so that there is no invocation to wait for
        if self._with_pollers:
            try:
                self.consumer.warm_up()
            except FunctionError as error:
                raise StartError(str(error)) from error
        clusters_started.result()
        self._provide_surroundings()

        if self._with_pollers:
            self.pollers.start()
        if self._with_schedules:
            self.schedules.start()
            self.heartbeat_schedule.fire()  # or the stack would look dead for its first minute

    def _start_clusters(self) -> None:
        self.control_plane.start()
        self.grant()

    def _start_aws(self, ending: ExitStack, wait_for_assembly: Callable[[], Path]) -> "Installation":
        # moto takes seconds to import, which the children now put to use.
        from nodetender_local.aws.cloud import Cloud
        from nodetender_local.installation import Installation

        self.aws = Cloud(self.control_plane.identities, self.region)
        ending.callback(self.aws.close)
        self.environment = {"KUBECONFIG": str(self.control_plane.kubeconfig)}
        self.environment |= OPERATOR.environment(self.aws.endpoint, self.region)
        self.aws.client("ec2").describe_instances()  # the first call loads EC2's model, for a second or so
        self.template = template.Template(wait_for_assembly(), self.region, self.aws.queue_url)
        return Installation(self.template, self.aws, self.clusters, self.control_plane.workspace)

    def _name_the_parts(self, installation: "Installation") -> None:
        self.outputs = outputs = installation.outputs
        self.consumer = installation.functions[outputs["ConsumerName"]]
        self.sweep = installation.functions[outputs["SweepName"]]
        mappings = {self.aws.queue_url(one.queue.name): one for one in installation.mappings}
        self.warnings = mappings[outputs["WarningsQueueUrl"]]
        self.changes = mappings[outputs["ChangesQueueUrl"]]
        self.dead_letters = self.aws.sqs.get_queue(outputs["DeadLetterQueueUrl"].rpartition("/")[2])
        [self.sweep_schedule] = [one for one in installation.schedules if one.function is self.sweep]
        [self.heartbeat_schedule] = [one for one in installation.schedules if not one.function]
        if self._sweep_every_seconds:
            self.sweep_schedule.period_seconds = self._sweep_every_seconds
        self.pollers = Loops(one.poll for one in installation.mappings for _ in range(one.concurrency))
        self.schedules = Loops(one.tick for one in installation.schedules)

    def _provide_surroundings(self) -> None:
        from nodetender_local import surroundings

        roles = {rbac.CONSUMER_GROUP: self.consumer.role.arn, rbac.SWEEP_GROUP: self.sweep.role.arn}
        surroundings.provide_targets(self.settings, self.aws)
        for listed in self.settings.clusters:
            surroundings.provide_way_in(listed, self.clusters[listed.name], self.aws, roles)

    def _on_loopback(self, settings: Settings) -> Settings:
        """A real settings file may name a real API server, which the functions must never contact."""
        clusters = []
        for listed in settings.clusters:
            local = self.clusters[listed.name]
            changes = {"endpoint": local.endpoint, "ca": local.ca} if listed.endpoint else {}
            clusters.append(listed.model_copy(update=changes))
        return settings.model_copy(update={"clusters": tuple(clusters)})


def _enforces_the_policy(cluster: Client) -> bool:
    consumer = cluster.impersonating(rbac.SERVICE_ACCOUNT_USER, "system:masters")
    eviction = builders.manifest("policy/v1", "Eviction", PROBE_POD)
    try:
        consumer.request("POST", f"/api/v1/namespaces/default/pods/{PROBE_POD}/eviction", eviction)
    except ApiError as error:
        return POD_POLICY in str(error)
    return False


def hide_the_users_aws_configuration() -> None:
    # For the rest of this process. moto opens sessions of its own, which would read the user's profiles.
    for name in ("AWS_PROFILE", "AWS_DEFAULT_PROFILE"):
        os.environ.pop(name, None)
    os.environ.update(
        AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull, AWS_EC2_METADATA_DISABLED="true"
    )
