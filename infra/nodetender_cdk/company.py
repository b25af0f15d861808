"""What a company requires of a stack: its place, its permissions boundary and its key."""

from aws_cdk import CfnRule, Fn, Stack, Token
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from constructs import Construct

from nodetender.errors import SettingsError
from nodetender.settings import Settings


def keep_to_place(scope: Construct, settings: Settings) -> None:
    """Refuses another account or Region: now if the stack's are known, and else in CloudFormation.

    CloudFormation checks a template's rules before it changes anything.
    """
    stack = Stack.of(scope)
    for key, wanted, actual in (
        ("account", settings.account, stack.account),
        ("region", settings.region, stack.region),
    ):
        if wanted and Token.is_unresolved(actual):
            CfnRule(scope, f"Only{key.title()}").add_assertion(
                Fn.condition_equals(actual, wanted), f"These settings are for the {key} {wanted} only."
            )
        elif wanted and wanted != actual:
            raise SettingsError(f"{scope.node.path}: {key}: is {wanted}, but the stack's is {actual}")


def boundary(
    scope: Construct, given: iam.IManagedPolicy | None, settings: Settings
) -> iam.IManagedPolicy | None:
    if not (named := settings.permissions_boundary):
        return given
    _refuse_both(scope, "permissions_boundary", given)
    if named.startswith("arn:"):
        return iam.ManagedPolicy.from_managed_policy_arn(scope, "Boundary", named)
    return iam.ManagedPolicy.from_managed_policy_name(scope, "Boundary", named)


def key(scope: Construct, given: kms.IKey | None, settings: Settings) -> kms.IKey | None:
    if not settings.encryption_key:
        return given
    _refuse_both(scope, "encryption_key", given)
    return kms.Key.from_key_arn(scope, "Key", settings.encryption_key)


def _refuse_both(scope: Construct, name: str, argument: object) -> None:
    if argument:
        raise SettingsError(f"{scope.node.path}: {name} is both an argument and a setting")
