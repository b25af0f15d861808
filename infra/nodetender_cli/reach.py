"""Which clusters a command is about, and the operator's own way into each."""

import os
from argparse import Namespace
from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

import boto3

from nodetender.aws.access import connect
from nodetender.aws.clients import Aws, calling, error_code
from nodetender.errors import Failure, SettingsError
from nodetender.kube.connection import Connection
from nodetender.locate.fleet import Fleet, LiveCluster
from nodetender.settings import AuthMethod, Cluster, Settings
from nodetender.settings import file as settings_file
from nodetender_cli import kubeconfig, terminal
from nodetender_cli.deployed import Deployed, find

T = TypeVar("T")


class Operator:
    """Each part is worked out when it is first needed, so a command calls no more than it must."""

    def __init__(self, arguments: Namespace, *, asks_stack: bool = True) -> None:
        self._arguments, self._asks_stack = arguments, asks_stack or bool(arguments.stack)
        self._named: str | None = getattr(arguments, "only", None) or arguments.cluster
        self._context: str | None = getattr(arguments, "context", None)
        self.failed = False  # whether `in_each` left a cluster out

    @cached_property
    def aws(self) -> Aws:
        # CDK and the AWS CLI prefer AWS_REGION. boto3 does not read it.
        with calling("read the AWS configuration"):
            session = boto3.Session(region_name=os.environ.get("AWS_REGION") or None)
        return Aws(session, attempts=4, read_seconds=30)

    @cached_property
    def account(self) -> str:
        with calling("tell whose AWS credentials these are"):
            return str(self.aws.client("sts").get_caller_identity()["Account"])

    @cached_property
    def deployed(self) -> Deployed | None:
        return find(self.aws, self._arguments.stack)

    @property
    def has_settings_file(self) -> bool:
        return bool(self._arguments.config) or settings_file.DEFAULT_PATH.exists()

    @property
    def knows_settings(self) -> bool:
        """Or else the defaults stand in for them."""
        return self.has_settings_file or bool(self._deployed_settings)

    @property
    def same_settings(self) -> str:
        """The flag that a suggested command needs, to go by the settings that this one does."""
        stack = self._deployed_settings and self.deployed
        return f" --stack {stack.outputs['InstallationName']}" if stack else ""

    @cached_property
    def settings(self) -> Settings:
        """With only the clusters that the command is about."""
        named = self._named if self._named or self.knows_settings else self._guess_cluster()
        settings = self._deployed_settings or settings_file.load(self._arguments.config, named)
        clusters = settings.clusters
        if named:
            clusters = tuple(one for one in clusters if one.name in settings_file.names_in(named))
        if self._context and len(clusters) > 1:
            clusters = tuple(one for one in clusters if one.name == self._cluster_of(self._context))
            if not clusters:
                raise SettingsError(
                    f"{self._context} is the context of one cluster. Say which with --cluster."
                )
        return settings.model_copy(update={"clusters": clusters})

    @cached_property
    def fleet(self) -> Fleet:
        return Fleet(self.settings, self.aws, self._connect)

    def sees_in_eks(self, cluster: Cluster) -> bool:
        """In another account than the cluster's, the same name would be another cluster."""
        in_its_account = not cluster.role_arn or cluster.role_arn.split(":")[4] == self.account
        return cluster.auth_method is AuthMethod.EKS and in_its_account

    def in_each(self, work: Callable[[LiveCluster], T]) -> dict[str, T]:
        """Side by side. A cluster that fails is reported and left out, and stops no other."""
        answers = dict(self.fleet.ask(list(self.fleet.clusters.values()), work))
        results = {}
        for name, cluster in self.fleet.clusters.items():
            if isinstance(answer := answers[cluster], Exception):
                terminal.complain(answer)
                self.failed = True
            else:
                results[name] = answer
        return results

    @cached_property
    def _deployed_settings(self) -> Settings | None:
        """The stack's, where there is no file and the stack serves the clusters in question."""
        if self.has_settings_file or not self._asks_stack:
            return None
        named = self._named or (self._context and self._cluster_of(self._context))
        try:
            with calling("get AWS credentials"):
                stack = self.deployed if self.aws.region and self.aws.session.get_credentials() else None
            if not stack or not set(settings_file.names_in(named)) <= {*stack.cluster_names}:
                return None
            terminal.note(f"Using the settings of stack {stack.stack} ({', '.join(stack.cluster_names)}).")
            return stack.settings
        except (Failure, SettingsError) as failure:
            if not named or self._arguments.stack:
                raise
            terminal.note(f"Using default settings: {terminal.cause(failure)}")
            return None

    def _guess_cluster(self) -> str:
        if self._context:
            return self._cluster_of(self._context)
        if current := next(iter(kubeconfig.contexts()), None):
            terminal.note(f"Using the kubeconfig's current context ({current}), with default settings.")
            self._context = current
            return self._cluster_of(current)
        raise SettingsError("no cluster is known. Pass --cluster NAME, --config FILE or --context NAME.")

    def _cluster_of(self, context: str) -> str:
        if not (name := kubeconfig.contexts().get(context)):
            raise SettingsError(f"the kubeconfig has no context named {context}")
        return name

    def _connect(self, aws: Aws, cluster: Cluster) -> Connection:
        """Never by `role_arn` or `kubeconfig_secret`: those are the functions' ways in, with few rights."""
        if self._context:
            return kubeconfig.connect(self._context)
        through_eks = self.sees_in_eks(cluster)
        if not through_eks and cluster.name in kubeconfig.contexts():
            return kubeconfig.connect(cluster.name)
        if not through_eks and cluster.auth_method is not AuthMethod.AUTHENTICATOR:
            raise Failure(
                f"{cluster.name}: your AWS credentials do not reach it. "
                f"Pass --cluster {cluster.name} --context NAME{self.same_settings}, "
                f"or name a context {cluster.name}."
            )
        try:
            return connect(aws, cluster.model_copy(update={"role_arn": None}))
        except Failure as failure:
            # Without the settings we could only assume that it is an EKS cluster.
            misjudged = not self.knows_settings and error_code(failure) == "ResourceNotFoundException"
            if misjudged and cluster.name in kubeconfig.contexts():
                return kubeconfig.connect(cluster.name)
            raise
