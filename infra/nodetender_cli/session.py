"""Which clusters a command is about, by which settings, and how the operator reaches each."""

import os
import shlex
from argparse import Namespace
from collections.abc import Callable
from difflib import get_close_matches
from enum import Enum, auto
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
from nodetender_cli import drift, kubeconfig, terminal
from nodetender_cli.deployed import Deployed, find
from nodetender_cli.log import Log
from nodetender_cli.read_ahead import ReadAheadApi

T = TypeVar("T")


class Purpose(Enum):
    PREPARE = auto()  # a deploy, so the local file counts before the stack
    INSPECT = auto()  # any cluster, also one that the stack does not serve yet or any more
    OPERATE = auto()  # the running stack, so a cluster that it does not serve is a mistake


class Source(Enum):
    STACK = auto()
    FILE = auto()
    DEFAULTS = auto()


class CliSession:
    """Each part is worked out when it is first needed, so a command calls no more than it must."""

    def __init__(
        self, arguments: Namespace, purpose: Purpose = Purpose.INSPECT, *, asks_stack: bool = True
    ) -> None:
        self._arguments, self._purpose = arguments, purpose
        self._asks_stack = asks_stack or bool(arguments.stack)
        self._named: str | None = getattr(arguments, "only", None) or arguments.cluster
        self._context: str | None = getattr(arguments, "context", None)
        self.failed = False  # whether a cluster was, or may have been, left out

    @cached_property
    def aws(self) -> Aws:
        # CDK and the AWS CLI prefer AWS_REGION. boto3 does not read it.
        region = self._arguments.region or os.environ.get("AWS_REGION") or None
        with calling("read the AWS configuration"):
            session = boto3.Session(profile_name=self._arguments.profile, region_name=region)
        return Aws(session, attempts=4, read_seconds=30)

    @cached_property
    def account(self) -> str:
        with calling("tell whose AWS credentials these are"):
            return str(self.aws.client("sts").get_caller_identity()["Account"])

    @cached_property
    def deployed(self) -> Deployed | None:
        return find(self.aws, self._arguments.stack)

    @property
    def log(self) -> Log:
        if self._arguments.log_group:
            return Log(self.aws, self._arguments.log_group)
        if not self.deployed:
            raise Failure(f"{self.aws.region} has no stack. Its log outlives it: pass --log-group NAME.")
        return self.deployed.log

    @property
    def has_settings_file(self) -> bool:
        return bool(self._arguments.config) or settings_file.DEFAULT_PATH.exists()

    @property
    def source(self) -> Source:
        return self._chosen[0]

    @property
    def knows_settings(self) -> bool:
        """Or else the defaults stand in for them."""
        return self.source is not Source.DEFAULTS

    @property
    def same_settings(self) -> str:
        """The flag that a suggested command needs, to go by the settings that this one does."""
        if self._arguments.config:
            return f" --config {shlex.quote(str(self._arguments.config))}"
        stack = self.source is Source.STACK and self.deployed
        return f" --stack {stack.outputs['InstallationName']}" if stack else ""

    @cached_property
    def drift(self) -> list[str]:
        """How the local file differs from the stack, where there are both."""
        if not (self.has_settings_file and self._stack):
            return []
        return drift.of_file(self._arguments.config, self._stack.settings)

    @cached_property
    def settings(self) -> Settings:
        """With only the clusters that the command is about."""
        _, settings = self._chosen
        clusters = settings.clusters
        if self._named:
            clusters = tuple(one for one in clusters if one.name in settings_file.names_in(self._named))
        if self._context and len(clusters) > 1:
            clusters = tuple(one for one in clusters if one.name == self._cluster_of(self._context))
            if not clusters:
                raise SettingsError(
                    f"{self._context} is the context of one cluster. Say which with --cluster."
                )
        return settings.model_copy(update={"clusters": clusters})

    @cached_property
    def fleet(self) -> Fleet:
        return Fleet(self.settings, self.aws, self._connect, api=ReadAheadApi)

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
    def _chosen(self) -> tuple[Source, Settings]:
        if self._file_comes_first:
            settings = settings_file.load(self._arguments.config, self._named)
            self._refuse_another_place(settings)
            self._tell_of_drift("the file counts here")
            return Source.FILE, settings
        if self._stack and not self._unserved:
            return Source.STACK, self._settings_of(self._stack)
        if self._unserved and self._purpose is Purpose.OPERATE:
            raise SettingsError(f"{self._unserved} For another stack, pass --stack or --region.")
        if self._unserved:
            terminal.note(self._unserved)
        if self.has_settings_file and self._asks_stack:
            try:
                settings = settings_file.load(None, self._named)
            except SettingsError as error:
                if not self._unserved:
                    raise
                terminal.note(f"Using default settings: {error}")
            else:
                self._refuse_another_place(settings)
                terminal.note(f"Using the settings in {settings_file.DEFAULT_PATH}.")
                return Source.FILE, settings
        names = settings_file.names_in(self._named or self._guess_cluster())
        return Source.DEFAULTS, settings_file.validate({"clusters": names}, "settings")

    def _refuse_another_place(self, settings: Settings) -> None:
        """There, a cluster of the same name would be another cluster."""
        if not (self._asks_stack and (settings.account or settings.region) and self._has_aws):
            return
        if why := settings.out_of_place(self.account if settings.account else None, self.aws.region):
            raise SettingsError(f"{why}. Pass --profile or --region.")

    @property
    def _file_comes_first(self) -> bool:
        if self._arguments.config:
            return True
        return self._purpose is Purpose.PREPARE and self.has_settings_file and not self._arguments.stack

    @cached_property
    def _stack(self) -> Deployed | None:
        """The stack, if its settings can be read. A command that can do without them is told why not."""
        if not self._asks_stack:
            return None
        is_told_which = bool(self._named or self._context or self._file_comes_first)
        try:
            if self._has_aws:
                if not self.deployed and self._purpose is Purpose.OPERATE:
                    terminal.note(f"{self.aws.region} has no stack that holds nodetender.")
                return self.deployed if self.deployed and self.deployed.settings else None
            why = "there are no AWS credentials, or no Region is set"
        except Failure as failure:
            if self._arguments.stack or not (is_told_which or self.has_settings_file):
                raise
            why = terminal.cause(failure)
        if self._arguments.stack:
            raise Failure(why)
        terminal.note(f"The stack's settings are not known: {why}")
        if self._purpose is Purpose.OPERATE and not is_told_which:
            terminal.complain(Failure("without the stack's settings, some of its clusters may be left out"))
            self.failed = True
        return None

    @property
    def _has_aws(self) -> bool:
        with calling("get AWS credentials"):
            return bool(self.aws.region and self.aws.session.get_credentials())

    @cached_property
    def _unserved(self) -> str | None:
        """A sentence that says so, if a cluster is named that the stack does not serve."""
        if not self._stack:
            return None
        served = self._stack.cluster_names
        named = self._named or (self._context and self._cluster_of(self._context))
        if not (others := [name for name in settings_file.names_in(named) if name not in served]):
            return None
        close = get_close_matches(others[0].lower(), served, 1)
        hint = f" Did you mean {close[0]}?" if close else ""
        if not self._named:
            hint = " If the context is one of those, say which with --cluster."
        return f"Stack {self._stack.stack} serves {', '.join(served)}, but not {', '.join(others)}.{hint}"

    def _settings_of(self, stack: Deployed) -> Settings:
        terminal.note(f"Using the settings of stack {stack.stack} ({', '.join(stack.cluster_names)}).")
        if stack.unknown_settings:
            newer = (
                f"stack {stack.stack} has settings of a newer release: {', '.join(stack.unknown_settings)}"
            )
            if self._purpose is Purpose.PREPARE:  # it would take away rights that those call for
                raise SettingsError(f"{newer}. Upgrade nodetender first.")
            terminal.note(f"The {newer}. They are left out here, so upgrade nodetender.")
        self._tell_of_drift("the stack counts here")
        return stack.settings

    def _tell_of_drift(self, which_counts: str) -> None:
        if self.drift:
            path = self._arguments.config or settings_file.DEFAULT_PATH
            terminal.note(
                f"{path} differs from the stack, and {which_counts}: {terminal.some(self.drift, '; ')}"
            )

    def _guess_cluster(self) -> str:
        if self._context:
            return self._cluster_of(self._context)
        if current := kubeconfig.current_context():
            terminal.note(f"Using the kubeconfig's current context ({current}), with default settings.")
            self._context = current
            return self._cluster_of(current)
        raise SettingsError("no cluster is known. Pass --cluster NAME, --config FILE or --context NAME.")

    def _cluster_of(self, context: str) -> str:
        if not (name := kubeconfig.contexts().get(context)):
            raise SettingsError(f"the kubeconfig has no context named {context}")
        return name

    def _connect(self, aws: Aws, cluster: Cluster) -> Connection:
        """Never by `role_arn` or `kubeconfig_secret`: those are the functions' own, with few rights."""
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
            if self.knows_settings or error_code(failure) != "ResourceNotFoundException":
                raise
            # Without the settings we could only assume that it is an EKS cluster.
            if cluster.name in kubeconfig.contexts():
                return kubeconfig.connect(cluster.name)
            raise Failure(
                f"neither EKS in {aws.region} nor the kubeconfig has a cluster named {cluster.name}. "
                f"{self._unserved or 'Check the name and the Region, or pass --context.'}"
            ) from failure
