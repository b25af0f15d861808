"""Every key of the settings, with its default and its limits."""

import base64
import re
import ssl
from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from nodetender.core.model.observed import Observed
from nodetender.core.model.policy import LabelValue, Mode, Override, Policy, Section, like

MAX_CLUSTERS = 100
MAX_OVERRIDES = 100
# The only periods that CloudWatch Logs takes.
RETENTION_DAYS = (
    *(1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365),
    *(400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653),
)
OUR_HOOK = "nodetender"
OUR_LAUNCH_HOOK = "nodetender-launch"


def _arn(service: str, resource: str, example: str) -> AfterValidator:
    # The patterns admit no wildcard, because these values become IAM resources.
    region, shown = ("", "") if service == "iam" else (_REGION, "eu-west-1")
    return like(
        rf"arn:aws[a-z-]*:{service}:{region}:\d{{12}}:{resource}",
        f"arn:aws:{service}:{shown}:111122223333:{example}",
    )


def _retention(given: Any) -> int | str:
    text = str(given).replace(" ", "").lower()
    if text == "forever":
        return text
    if not (days := re.fullmatch(r"([0-9]{1,4})(d|days?)?", text)) or int(days[1]) not in RETENTION_DAYS:
        raise ValueError(f"should be forever, or one of these days: {', '.join(map(str, RETENTION_DAYS))}")
    return int(days[1])


def _tag_text(text: str) -> str:
    # The most that all of our resources' services take.
    if not re.fullmatch(r"[\w .:/=+@-]*", text):
        raise ValueError("should hold only letters, digits, spaces and _ . : / = + - @")
    if text.lower().startswith("aws:"):
        raise ValueError("should not start with aws:, which AWS keeps for itself")
    return text


_REGION = r"[a-z]{2,4}(-[a-z]+)+-\d{1,2}"
ClusterName = Annotated[str, like(r"[0-9A-Za-z][\w.-]{0,99}", "prod-1 (at most 100 characters)")]
Region = Annotated[str, AfterValidator(str.lower), like(_REGION, "eu-west-1")]
RoleArn = Annotated[str, _arn("iam", r"role/[\w+=,.@/-]+", "role/NAME")]
SecretArn = Annotated[str, _arn("secretsmanager", r"secret:[\w+=.@/-]+", "secret:NAME-AbCdEf")]
QueueArn = Annotated[str, _arn("sqs", r"[\w-]{1,80}", "NAME")]
TopicArn = Annotated[str, _arn("sns", r"[\w-]{1,256}", "NAME")]
KeyArn = Annotated[str, _arn("kms", r"key/[\w-]+", "key/ID (an alias will not do)")]
Account = Annotated[
    str,
    AfterValidator(lambda given: given.replace("-", "")),  # the console shows 1111-2222-3333
    like(r"\d{12}", "111122223333"),
    WithJsonSchema({"type": ["string", "integer"]}),
]
Boundary = Annotated[
    str,
    like(
        r"(arn:aws[a-z-]*:iam::(\d{12}|aws):policy/)?[\w+=,.@-][\w+=,.@/-]*",
        "a policy's name, or arn:aws:iam::111122223333:policy/NAME",
    ),
]
Retention = Annotated[
    int | Literal["forever"],
    BeforeValidator(_retention),
    WithJsonSchema({"type": ["string", "integer"], "examples": ["90d", 365, "forever"]}),
]
TagKey = Annotated[str, Field(min_length=1, max_length=128), AfterValidator(_tag_text)]
TagValue = Annotated[
    str,
    Field(min_length=1, max_length=256),  # a resource's tag may be empty, but not a stack's
    AfterValidator(_tag_text),
    WithJsonSchema({"type": ["string", "number", "boolean"]}),
]
HookName = Annotated[str, like(r"[\w/-]{1,255}", "drain-nodes")]
Endpoint = Annotated[str, like(r"https://[\w.:\[\]-]+(/[\w./-]*)?", "https://api.example.com:6443")]


class AuthMethod(StrEnum):
    """How a cluster is reached."""

    EKS = "eks"
    AUTHENTICATOR = "authenticator"
    KUBECONFIG = "kubeconfig"


class Cluster(Section):
    name: ClusterName = Field(
        description="The EKS cluster's name, or the name in its instances' cluster tag."
    )
    policy: Policy = Field(Policy(), description="What differs from the top-level policy.")
    overrides: tuple[Override, ...] = Field((), max_length=MAX_OVERRIDES, description="The first match wins.")
    region: Region | None = Field(None, description="The EKS cluster's Region, if it is not the stack's.")
    role_arn: RoleArn | None = Field(None, description="A role to assume, for a cluster in another account.")
    endpoint: Endpoint | None = Field(None, description="The API server of an aws-iam-authenticator cluster.")
    ca: str | None = Field(None, description="That API server's CA certificates: PEM, or PEM in base64.")
    cluster_id: ClusterName | None = Field(None, description="The authenticator's clusterID, if not `name`.")
    kubeconfig_secret: SecretArn | None = Field(None, description="A kubeconfig in Secrets Manager.")
    all_instances_here: bool = Field(
        False, description="Every instance of this cluster in the stack's Region is in the stack's account."
    )
    karpenter_queue: QueueArn | None = Field(None, description="Karpenter's queue, to forward warnings to.")
    watch_filter: LabelValue | None = Field(None, description="The Cluster API controller's --watch-filter.")

    @property
    def auth_method(self) -> AuthMethod:
        if self.kubeconfig_secret:
            return AuthMethod.KUBECONFIG
        return AuthMethod.AUTHENTICATOR if self.endpoint else AuthMethod.EKS

    @property
    def instances_live_here(self) -> bool:
        """Whether EC2 not listing an instance says anything about this cluster's Nodes."""
        return self.all_instances_here or (self.auth_method is AuthMethod.EKS and not self.role_arn)

    @field_validator("ca")
    @classmethod
    def _certificates(cls, given: str | None) -> str | None:
        if given is None:
            return None
        try:
            pem = given if "-----BEGIN" in given else base64.b64decode(given).decode()
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
        except (ValueError, TypeError, ssl.SSLError):
            raise ValueError("should be a certificate in PEM form, or that in base64") from None
        return pem

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        if self.kubeconfig_secret and (self.endpoint or self.region or self.role_arn):
            raise ValueError("kubeconfig_secret cannot go with endpoint, region or role_arn")
        if bool(self.endpoint) != bool(self.ca) or (self.cluster_id and not self.endpoint):
            raise ValueError("endpoint and ca go together, and cluster_id needs both")
        return self


class Network(Section):
    vpc_id: Annotated[str, like(r"vpc-[0-9a-f]+", "vpc-0a1b2c3d")]
    subnet_ids: tuple[Annotated[str, like(r"subnet-[0-9a-f]+", "subnet-0a1b2c3d")], ...] = Field(
        min_length=1, max_length=16
    )
    security_group_ids: tuple[Annotated[str, like(r"sg-[0-9a-f]+", "sg-0a1b2c3d")], ...] = Field(
        (), max_length=5, description="Without any, the stack makes one that only lets traffic out."
    )


class Notifications(Section):
    events: bool = Field(False, description="Put a started and a finished event on the default event bus.")
    topic_arn: TopicArn | None = Field(None, description="Publish the same as readable text to this topic.")
    webhook_secret: SecretArn | None = Field(
        None, description="Post that text to the URL in this secret, such as a Slack incoming webhook's."
    )
    only: Annotated[Literal["all", "problems"], BeforeValidator(lambda word: str(word).strip().lower())] = (
        Field("all", description="With problems, starts and routine ends are left out.")
    )


class Settings(Section):
    model_config = ConfigDict(
        title="nodetender.yaml", json_schema_extra={"$schema": "https://json-schema.org/draft/2020-12/schema"}
    )

    clusters: tuple[Cluster, ...] = Field(
        min_length=1, max_length=MAX_CLUSTERS, description="Each is a name, or a name with more keys."
    )
    policy: Policy = Field(Policy(), description="For every cluster.")
    hooks: tuple[HookName, ...] = Field(
        (), max_length=100, description="Terminate hooks to answer, besides those named nodetender."
    )
    launch_hooks: tuple[HookName, ...] = Field(
        (), max_length=100, description="Launch hooks to answer, besides those named nodetender-launch."
    )
    track_instances: bool = Field(False, description="Receive state changes of our own instances only.")
    network: Network | None = Field(None, description="Where the functions run, for private API servers.")
    notifications: Notifications = Field(Notifications(), description="Where to tell of each disruption.")
    alarm_topic_arn: TopicArn | None = Field(None, description="The topic that alarms go to.")
    account: Account | None = Field(None, description="The only account that this may be deployed to.")
    region: Region | None = Field(None, description="The only Region that this may be deployed to.")
    tags: dict[TagKey, TagValue] | None = Field(
        None, max_length=50, description="For the stack, and for every resource that takes tags."
    )
    permissions_boundary: Boundary | None = Field(None, description="The boundary for the functions' roles.")
    encryption_key: KeyArn | None = Field(None, description="A KMS key for the queues and the log.")
    log_retention: Retention = Field(90, description="How many days the log is kept, or forever.")

    @field_validator(
        "clusters",
        mode="before",
        json_schema_input_type=Annotated[list[Cluster | str], Field(min_length=1, max_length=MAX_CLUSTERS)],
    )
    @classmethod
    def _bare_names(cls, given: Any) -> Any:
        if not isinstance(given, list | tuple):
            return given
        return [{"name": item} if isinstance(item, str | int) else item for item in given]

    @field_validator("clusters")
    @classmethod
    def _distinct_names(cls, clusters: tuple[Cluster, ...]) -> tuple[Cluster, ...]:
        names = [cluster.name for cluster in clusters]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"two clusters are named {twice}")
        return clusters

    @field_validator("tags")
    @classmethod
    def _distinct_tags(cls, tags: dict[str, str] | None) -> dict[str, str] | None:
        keys = [key.lower() for key in tags or ()]
        if twice := next((key for key in keys if keys.count(key) > 1), None):
            raise ValueError(f"IAM ignores letter case in a role's tags, so {twice} is given twice")
        return tags

    @property
    def hook_names(self) -> frozenset[str]:
        return frozenset({OUR_HOOK, *self.hooks})

    @property
    def launch_hook_names(self) -> frozenset[str]:
        return frozenset({OUR_LAUNCH_HOOK, *self.launch_hooks})

    @property
    def replaces_drained(self) -> bool:
        """Whether any policy that acts may end an instance."""
        policies = (policy for cluster in self.clusters for policy in self.policies_in(cluster))
        return any(policy.replace_drained and policy.mode is Mode.ACT for policy in policies)

    def out_of_place(self, account: str | None, region: str | None) -> str | None:
        """Why these may not be deployed there. What is not known is not held against them."""
        if self.account and account and account != self.account:
            return f"the settings are for the account {self.account}, but the credentials are of {account}"
        if self.region and region and region != self.region:
            return f"the settings are for the Region {self.region}, but {region} is chosen"
        return None

    def policy_for(self, cluster: Cluster, *label_sets: Mapping[str, str]) -> Policy:
        """The policy for an instance, given the labels of each of its objects."""
        policy = self.policy.under(cluster.policy)
        for override in cluster.overrides:
            if any(override.matches(labels) for labels in label_sets):
                return policy.under(override.policy)
        return policy

    def policy_for_observed(self, cluster: Cluster, observed: Observed, *, acted_on: bool = False) -> Policy:
        """The labels go with the objects. What a policy that acts has begun must still be finished."""
        policy = self.policy_for(cluster, *(one.labels for one in observed.objects))
        if acted_on and not observed.objects:
            return next((one for one in self.policies_in(cluster) if one.mode is Mode.ACT), policy)
        return policy

    def policies_in(self, cluster: Cluster) -> list[Policy]:
        """Every policy that can apply somewhere in the cluster."""
        policy = self.policy_for(cluster)
        return [policy, *(policy.under(override.policy) for override in cluster.overrides)]

    def renamed(self, real_names: Mapping[str, str]) -> "Settings":
        """A cluster that CDK makes has its name only once it is deployed."""
        clusters = (
            one.model_copy(update={"name": real_names.get(one.name, one.name)}) for one in self.clusters
        )
        return self.model_copy(update={"clusters": tuple(clusters)})

    def to_json(self) -> str:
        # A default that was written out would override the level above it when read back.
        return self.model_dump_json(exclude_unset=True)
