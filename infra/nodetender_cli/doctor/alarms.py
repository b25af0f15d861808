"""Checks that the alarms reach somebody."""

import json

from nodetender.aws.clients import calling, error_code
from nodetender.errors import Failure
from nodetender_cli.deployed import Deployed
from nodetender_cli.doctor.finding import Check, ok, warn

_SET_A_TOPIC = "Set `alarm_topic_arn` to an SNS topic that somebody subscribes to, and deploy."


def alarms(deployed: Deployed) -> Check:
    # The stack may be a user's own. Alarms on our metrics have the installation's name as a dimension.
    ours = json.dumps(deployed.outputs["InstallationName"])
    actions = [
        action
        for resource in deployed.template.get("Resources", {}).values()
        if resource["Type"] == "AWS::CloudWatch::Alarm" and ours in json.dumps(resource)
        for action in resource["Properties"].get("AlarmActions", ())
    ]
    if not actions:
        yield warn("they go nowhere, so nobody hears of a failure", _SET_A_TOPIC)
    elif isinstance(topic := actions[0], str):
        yield from _topic(deployed, topic)
    else:
        yield ok("they go to a topic of the CDK app; its subscribers are not checked")


def _topic(deployed: Deployed, arn: str) -> Check:
    try:
        with calling(f"list the subscribers of {arn}"):
            pages = deployed.aws.client("sns", arn.split(":")[3]).get_paginator("list_subscriptions_by_topic")
            subscriptions = list(pages.paginate(TopicArn=arn).search("Subscriptions[].SubscriptionArn"))
    except Failure as failure:
        if error_code(failure) == "NotFound":
            yield warn(f"they go to {arn}, which does not exist", _SET_A_TOPIC)
        else:  # as for a central topic in another account
            yield warn(f"not checked: {failure}", f"See that somebody subscribes to {arn}.")
        return
    # Until it is confirmed, a subscription has a word in place of its ARN.
    if confirmed := sum(str(one).startswith("arn:") for one in subscriptions):
        yield ok(f"they go to {arn}; subscribers: {confirmed}")
    else:
        subscribe = f"aws sns subscribe --topic-arn {arn} --protocol email --notification-endpoint ADDRESS"
        yield warn(f"they go to {arn}, which has no confirmed subscriber", subscribe)
