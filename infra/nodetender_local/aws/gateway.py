"""The one AWS endpoint: tells who calls and for what, applies their role, and hands the call to moto."""

import re
import warnings
from dataclasses import dataclass
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import unquote

from moto.core.exceptions import ServiceException
from moto.core.request import Request as MotoRequest
from moto.core.responses import ActionResult, BaseResponse

from nodetender_local.identities import ACCOUNT, OPERATOR, Identity
from nodetender_local.loopback import Reply, Request

if TYPE_CHECKING:
    from nodetender_local.aws.cloud import Cloud

# By signing name. Each is imported at its first call, because some take seconds.
_SERVICES = {
    "arc-zonal-shift": "nodetender_local.aws.zonal_shift:Responses",
    "autoscaling": "nodetender_local.aws.autoscaling:Responses",
    "cloudformation": "nodetender_local.aws.cloudformation:Responses",
    "ec2": "nodetender_local.aws.ec2:Responses",
    "eks": "nodetender_local.aws.eks:Responses",
    "events": "moto.events.responses:EventsHandler",
    "iam": "moto.iam.responses:IamResponse",
    "logs": "moto.logs.responses:LogsResponse",
    "monitoring": "moto.cloudwatch.responses:CloudWatchResponse",
    "secretsmanager": "moto.secretsmanager.responses:SecretsManagerResponse",
    "sns": "moto.sns.responses:SNSResponse",
    "sqs": "moto.sqs.responses:SQSResponse",
    "ssm": "moto.ssm.responses:SimpleSystemManagerResponse",
    "sts": "nodetender_local.aws.sts:Responses",
}
_SCOPE = re.compile(r"Credential=([^/]+)/\d+/[^/]+/([^/]+)/")
_DENIALS = {
    "arc-zonal-shift": "AccessDeniedException",
    "ec2": "UnauthorizedOperation",
    "eks": "AccessDeniedException",
}
_OWN_HEADERS = {"status", "server", "date", "content-length"}
_resolve = cache(resolve_name)

# Errors common to all services, such as AccessDenied, are in no service's model.
warnings.filterwarnings("ignore", ".* does not match an error shape")


@dataclass(frozen=True)
class Call:
    caller: Identity
    action: str  # as IAM names it, such as ec2:DescribeInstances
    parameters: dict[str, Any]


class Refusal(ServiceException):
    """An error to answer with, in whichever protocol the service speaks."""

    def __init__(self, code: str, message: str, status: int = 400) -> None:
        super().__init__(code, message)
        self.status = status


def answer(cloud: "Cloud", request: Request) -> Reply:
    scope = _SCOPE.search(request.headers.get("authorization", ""))
    if not scope or scope[2] not in _SERVICES:
        return Reply(400, f"The local stack answers signed calls to: {', '.join(_SERVICES)}".encode())
    access_key, service = scope.groups()
    response = _resolve(_SERVICES[service])()
    response.cloud = cloud
    response.caller = cloud.identities.get(access_key, OPERATOR)  # like moto, it takes any dummy key
    url = cloud.endpoint + request.path
    response.setup_class(MotoRequest.from_primitives(request.method, url, request.headers, request.body))
    try:
        status, headers, body = _call(cloud, service, response)
    except Refusal as refusal:
        status, (_, headers, body) = refusal.status, response.serialized(ActionResult(refusal))
    except NotImplementedError as missing:
        status, headers, body = response.serialized(ActionResult(Refusal("InvalidAction", str(missing))))
    except Exception as fault:  # moto's own, at something that it does not model
        failure = Refusal("InternalFailure", f"The local stack cannot answer this call: {fault!r}")
        status, (_, headers, body) = 500, response.serialized(ActionResult(failure))
    kept = {name: str(value) for name, value in headers.items() if name.lower() not in _OWN_HEADERS}
    return Reply(status, body.encode() if isinstance(body, str) else body or b"", kept)


def _call(cloud: "Cloud", service: str, response: Any) -> Any:
    operation = response._get_action() or ""
    action = f"{service}:{operation.removesuffix('Batch') if service in ('sqs', 'sns') else operation}"
    call = Call(response.caller, action, getattr(response, "params", {}))
    if call.caller is not OPERATOR and action != "sts:GetCallerIdentity":
        _authorize(call, _resource(service, response), _condition_keys(service, response))
    for intercept in list(cloud.interceptors):
        intercept(call)
    if service in ("logs", "monitoring"):
        cloud.flush_logs()
    if service in ("ec2", "autoscaling"):
        with cloud.instances_lock:
            return response.call_action()
    return response.call_action()


def _authorize(call: Call, resource: str | None, keys: dict[str, str]) -> None:
    if not call.caller.may(call.action, resource, keys):
        code = _DENIALS.get(call.action.partition(":")[0], "AccessDenied")
        what = f"{call.action} on resource: {resource or '*'}"
        raise Refusal(code, f"User: {call.caller.arn} is not authorized to perform: {what}", 403)


def _resource(service: str, response: BaseResponse) -> str | None:
    given, here = response._get_param, f"arn:aws:{service}:{response.region}"
    match service:
        case "sqs" if url := given("QueueUrl"):
            return ":".join([here, *url.split("/")[-2:]])
        case "eks" if name := given("name") or given("clusterName"):
            return f"{here}:{ACCOUNT}:cluster/{name}"
        case "events" if name := given("Name"):
            return f"{here}:{ACCOUNT}:rule/{name}"
        case "autoscaling" if name := cast(Any, response).group_name():
            return f"{here}:{ACCOUNT}:autoScalingGroup:id:autoScalingGroupName/{name}"
        case "secretsmanager" if arn := given("SecretId"):
            return str(arn if re.search(r"-[0-9A-Za-z]{6}$", arn) else f"{arn}-AbCdEf")
    return cast(str | None, given("RoleArn") if service == "sts" else given("TopicArn"))


def _condition_keys(service: str, response: Any) -> dict[str, str]:
    match service:
        case "arc-zonal-shift" if arn := response._get_param("resourceIdentifier"):
            return {"arc-zonal-shift:ResourceIdentifier": unquote(arn)}
        case "autoscaling" if group := response.autoscaling_backend.autoscaling_groups.get(
            response.group_name()
        ):
            return {f"aws:ResourceTag/{tag['Key']}": tag.get("Value", "") for tag in group.tags}
    return {}
