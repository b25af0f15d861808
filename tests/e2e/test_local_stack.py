"""The local stack's own contract. Other tests prove little unless it refuses what the real things refuse."""

import base64
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import boto3
import pytest
from botocore.exceptions import ClientError

from nodetender_local import builders, events
from nodetender_local.identities import OPERATOR
from nodetender_local.kube.client import ApiError, Client, has_condition
from nodetender_local.lambdas.container import FunctionError
from nodetender_local.waiting import wait_for

NODETENDER = Path(sys.executable).with_name("nodetender")
TOMORROW = datetime.now(UTC).replace(microsecond=0) + timedelta(days=1)


def signed_in(stack, cluster, identity, signed_for=None, expires=60):
    sts = boto3.client(
        "sts",
        stack.region,
        endpoint_url=stack.aws.endpoint,
        aws_access_key_id=identity.access_key,
        aws_secret_access_key=identity.secret_key,
        aws_session_token=identity.session_token,
    )
    name = signed_for or cluster.name
    sts.meta.events.register(
        "before-sign", lambda request, **_: request.headers.add_header("x-k8s-aws-id", name)
    )
    url = sts.generate_presigned_url("get_caller_identity", ExpiresIn=expires, HttpMethod="GET")
    token = "k8s-aws-v1." + base64.urlsafe_b64encode(url.encode()).decode().rstrip("=")
    return Client(cluster.endpoint, cluster.ca, token)


def status_of(client, path):
    try:
        client.get(path)
    except ApiError as error:
        return error.status
    return 200


def bodies(mapping):
    return [json.loads(message.body) for message in mapping.queue.peek()]


def described(stack, instance):
    return stack.client("ec2").describe_instances(InstanceIds=[instance.id])["Reservations"][0]["Instances"][
        0
    ]


def lifecycle_state(stack, instance):
    found = stack.client("autoscaling").describe_auto_scaling_instances(InstanceIds=[instance.id])
    return next((one["LifecycleState"] for one in found["AutoScalingInstances"]), None)


def scale_in(stack, instance):
    stack.client("autoscaling").terminate_instance_in_auto_scaling_group(
        InstanceId=instance.id, ShouldDecrementDesiredCapacity=True
    )


def test_a_token_works_only_in_the_cluster_that_it_was_signed_for(stack, red):
    role = stack.consumer.role

    assert status_of(signed_in(stack, red, role), "/api/v1/nodes") == 200
    assert status_of(signed_in(stack, red, role, signed_for="blue"), "/api/v1/nodes") == 401
    assert status_of(signed_in(stack, red, role, expires=3600), "/api/v1/nodes") == 401


def test_a_function_has_only_the_verbs_of_its_group(stack, red):
    assert status_of(signed_in(stack, red, stack.consumer.role), "/api/v1/pods") == 200
    assert status_of(signed_in(stack, red, stack.sweep.role), "/apis/policy/v1/poddisruptionbudgets") == 403
    assert status_of(signed_in(stack, red, stack.consumer.role), "/api/v1/secrets") == 403
    assert status_of(signed_in(stack, red, OPERATOR), "/api/v1/secrets") == 200


def test_a_role_gets_in_once_it_has_an_access_entry(stack, red):
    role = stack.aws.identities.issue(f"arn:aws:iam::123456789012:role/{builders.unique('visitor')}")
    entry, eks = {"clusterName": "red", "principalArn": role.arn}, stack.client("eks")
    assert status_of(signed_in(stack, red, role), "/api/v1/nodes") == 401

    eks.create_access_entry(**entry, kubernetesGroups=["nodetender-sweep"])

    assert status_of(signed_in(stack, red, role), "/api/v1/nodes") == 200
    assert eks.describe_access_entry(**entry)["accessEntry"]["kubernetesGroups"] == ["nodetender-sweep"]
    assert role.arn in eks.list_access_entries(clusterName="red")["accessEntries"]
    with pytest.raises(eks.exceptions.ResourceInUseException):
        eks.create_access_entry(**entry)
    eks.delete_access_entry(**entry)


def test_an_action_or_a_resource_outside_the_role_is_refused(quiet_stack):
    stack, instance = quiet_stack, quiet_stack.aws.ec2.launch()
    sweeps_sqs = stack.aws.client("sqs", stack.sweep.role)

    with pytest.raises(ClientError, match="UnauthorizedOperation"):
        stack.aws.client("ec2", stack.consumer.role).terminate_instances(InstanceIds=[instance.id])
    with pytest.raises(ClientError, match="AccessDenied"):
        sweeps_sqs.send_message(QueueUrl=stack.outputs["WarningsQueueUrl"], MessageBody="{}")
    sweeps_sqs.send_message(QueueUrl=stack.outputs["ChangesQueueUrl"], MessageBody="{}")

    assert described(stack, instance)["State"]["Name"] == "running"
    assert (bodies(stack.warnings), bodies(stack.changes)) == ([], [{}])


def test_an_event_that_is_put_arrives_with_its_own_time(quiet_stack):
    sent = events.spot_warning("i-0123456789abcdef0")
    entry = {"Source": "aws.ec2", "DetailType": sent["detail-type"], "Detail": json.dumps(sent["detail"])}

    quiet_stack.client("events").put_events(Entries=[entry | {"Time": TOMORROW}])

    [arrived] = bodies(quiet_stack.warnings)
    assert arrived == sent | {"id": arrived["id"], "time": events.timestamp(TOMORROW), "resources": []}
    assert bodies(quiet_stack.changes) == []


def test_a_start_renews_the_launch_time_and_sends_no_event(quiet_stack):
    last_week = TOMORROW - timedelta(days=8)
    instance, ec2 = (
        quiet_stack.aws.ec2.launch(launched=last_week, hibernation=True),
        quiet_stack.client("ec2"),
    )
    assert described(quiet_stack, instance)["LaunchTime"] == last_week

    ec2.stop_instances(InstanceIds=[instance.id])
    ec2.start_instances(InstanceIds=[instance.id])

    now = described(quiet_stack, instance)
    assert datetime.now(UTC) - now["LaunchTime"] < timedelta(minutes=1)
    assert (now["HibernationOptions"], now["PrivateDnsName"]) == ({"Configured": True}, instance.dns_name)
    assert bodies(quiet_stack.changes) == []


def test_ec2_lists_scheduled_events_forgets_instances_and_limits_filters(stack):
    ec2, retiring, forgotten = stack.client("ec2"), stack.aws.ec2.launch(), stack.aws.ec2.launch()
    stack.aws.ec2.schedule(retiring.id, "instance-retirement", TOMORROW)
    stack.aws.ec2.forget(forgotten.id)

    retirements = [{"Name": "event.code", "Values": ["instance-retirement"]}]
    found = ec2.describe_instance_status(Filters=retirements, MaxResults=1000, IncludeManagedResources=True)
    starts = {one["InstanceId"]: one["Events"][0]["NotBefore"] for one in found["InstanceStatuses"]}
    assert starts[retiring.id] == TOMORROW
    with pytest.raises(ClientError, match=r"InvalidInstanceID\.NotFound"):
        ec2.describe_instances(InstanceIds=[retiring.id, forgotten.id])
    with pytest.raises(ClientError, match="FilterLimitExceeded"):
        ec2.describe_instances(Filters=[{"Name": "instance-id", "Values": [retiring.id] * 201}])
    stack.aws.ec2.forget(retiring.id)


def test_an_instance_waits_until_every_hook_is_completed(quiet_stack):
    stack, instance = quiet_stack, quiet_stack.aws.ec2.launch()
    group = builders.auto_scaling_group(stack.aws, instance, hooks=("first", "second"))
    complete = stack.client("autoscaling").complete_lifecycle_action
    done = {"AutoScalingGroupName": group, "LifecycleActionResult": "CONTINUE"}

    scale_in(stack, instance)
    first, _ = (event["detail"] for event in bodies(stack.warnings))
    complete(**done, LifecycleHookName="first", LifecycleActionToken=first["LifecycleActionToken"])
    assert lifecycle_state(stack, instance) == "Terminating:Wait"
    complete(**done, LifecycleHookName="second", InstanceId=instance.id)

    assert (lifecycle_state(stack, instance), described(stack, instance)["State"]["Name"]) == (
        None,
        "terminated",
    )
    with pytest.raises(
        ClientError, match=r"ValidationError.*No active Lifecycle Action found with instance ID"
    ):
        complete(**done, LifecycleHookName="second", InstanceId=instance.id)


def test_a_hook_times_out_after_its_last_heartbeat(quiet_stack):
    stack, instance = quiet_stack, quiet_stack.aws.ec2.launch()
    group = builders.auto_scaling_group(stack.aws, instance)
    scale_in(stack, instance)
    [action] = stack.aws.autoscaling.actions_of(instance.id)
    action.last_heartbeat -= 290

    stack.client("autoscaling").record_lifecycle_action_heartbeat(
        AutoScalingGroupName=group, LifecycleHookName="nodetender", InstanceId=instance.id
    )
    assert action.expires - time.monotonic() > 280
    action.last_heartbeat -= 300

    assert wait_for(lambda: described(stack, instance)["State"]["Name"] == "terminated")
    assert action.timed_out


def test_an_instance_goes_to_the_warm_pool_and_returns(quiet_stack):
    stack, instance = quiet_stack, quiet_stack.aws.ec2.launch()
    autoscaling = stack.client("autoscaling")
    group = {"AutoScalingGroupName": builders.auto_scaling_group(stack.aws, instance, warm_pool=True)}

    autoscaling.set_desired_capacity(**group, DesiredCapacity=0)
    autoscaling.complete_lifecycle_action(
        **group, LifecycleHookName="nodetender", InstanceId=instance.id, LifecycleActionResult="CONTINUE"
    )
    assert [event["detail"]["Destination"] for event in bodies(stack.warnings)] == ["WarmPool"]
    assert described(stack, instance)["State"]["Name"] == "stopped"
    autoscaling.set_desired_capacity(**group, DesiredCapacity=1)

    assert [event["detail-type"] for event in bodies(stack.changes)] == ["EC2 Instance Launch Successful"]
    assert (lifecycle_state(stack, instance), described(stack, instance)["State"]["Name"]) == (
        "InService",
        "running",
    )


def test_only_a_failed_item_comes_back_until_it_is_dead_lettered(quiet_stack):
    warnings = quiet_stack.warnings
    failing = warnings.queue.send("failing")
    warnings.queue.send("fine")
    sizes = []

    while size := warnings.pump(lambda _: {"batchItemFailures": [{"itemIdentifier": failing.id}]}):
        sizes.append(size)
        assert warnings.queue.receive(1) == []
        warnings.queue.hurry()

    assert sizes == [2] + [1] * (warnings.queue.redrive_policy["maxReceiveCount"] - 1)
    assert [message.body for message in quiet_stack.dead_letters.peek()] == ["failing"]


def test_a_batch_outlives_a_function_that_times_out(quiet_stack, monkeypatch):
    stack = quiet_stack
    stack.consumer.cool_down()
    stack.consumer.warm_up()
    os.kill(stack.consumer.pids[0], signal.SIGSTOP)
    stack.put(events.state_change(stack.aws.ec2.launch().id, "running"))

    with monkeypatch.context() as patch:
        patch.setattr(stack.consumer, "timeout_seconds", 0.1)
        with pytest.raises(FunctionError, match="timed out"):
            stack.changes.pump()
    assert (stack.consumer.pids, len(bodies(stack.changes))) == ([], 1)
    stack.changes.queue.hurry()

    assert stack.changes.pump() == 1
    assert bodies(stack.changes) == []


def test_a_heartbeat_reaches_the_log_group_and_cloudwatch(live_stack):
    [stack] = live_stack.client("cloudformation").describe_stacks(StackName="nodetender")["Stacks"]
    outputs = {output["OutputKey"]: output["OutputValue"] for output in stack["Outputs"]}
    query = {
        "Namespace": "nodetender",
        "MetricName": "Heartbeats",
        "Dimensions": [{"Name": "service", "Value": outputs["InstallationName"]}],
        "StartTime": TOMORROW - timedelta(days=2),
        "EndTime": TOMORROW,
        "Period": 3600,
        "Statistics": ["Sum"],
    }

    live_stack.heartbeat_schedule.fire()

    wait_for(lambda: live_stack.client("cloudwatch").get_metric_statistics(**query)["Datapoints"])
    logs = live_stack.client("logs")
    assert logs.filter_log_events(logGroupName=outputs["LogGroupName"], filterPattern='"Heartbeats"')[
        "events"
    ]


def test_pods_are_scheduled_started_and_removed_on_a_ready_node(stack, blue):
    app, instance = builders.unique("web"), stack.aws.ec2.launch("blue")
    node = blue.create(builders.node(instance, labels={"runs": app}))
    pods = f"/api/v1/pods?labelSelector=app={app}"

    web = blue.create(builders.deployment(app, 2, nodeSelector={"runs": app}))
    wait_for(lambda: [has_condition(pod, "Ready") for pod in blue.items(pods)] == [True, True])
    blue.delete(web)

    assert wait_for(lambda: not blue.items(pods))
    blue.delete(node)


def test_the_builders_objects_are_accepted_with_their_status(stack, blue):
    instance, name = stack.aws.ec2.launch("blue"), builders.unique("pool")
    for built in (
        builders.node_claim(instance, node_name="a"),
        builders.capi_cluster(name, paused=True),
        builders.aws_machine(instance),
        builders.aws_machine_pool(name, instance),
    ):
        created = blue.create(built)
        assert created.get("status") == built.get("status")
        assert built["spec"].items() <= created["spec"].items()
        blue.delete(created)


def test_the_command_writes_its_env_file_and_leaves_nothing_behind(tmp_path):
    env_file = tmp_path / "local.env"
    with subprocess.Popen([NODETENDER, "local", "--env-file", env_file], start_new_session=True) as command:
        try:
            wait_for(lambda: env_file.exists() or command.poll() is not None, "the env file", 180)
            env = dict(line.split("=", 1) for line in env_file.read_text().splitlines())
            eks = boto3.client("eks", env["AWS_REGION"], endpoint_url=env["AWS_ENDPOINT_URL"])
            endpoint = eks.describe_cluster(name="local")["cluster"]["endpoint"]
            assert f"server: {endpoint}" in Path(env["KUBECONFIG"]).read_text()
            assert len(processes_in_session(command.pid)) > 5
        finally:
            command.terminate()

    assert command.returncode == 0
    assert processes_in_session(command.pid) == []
    assert not env_file.exists()
    assert not Path(env["KUBECONFIG"]).parent.exists()


def processes_in_session(leader):
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.getsid(int(folder.name)) == leader:
                found.append(folder.name)
    return found


def test_an_instance_can_be_launched_from_an_image_that_ec2_lists(stack):
    ec2 = stack.client("ec2")
    image = ec2.describe_images(Owners=["amazon"])["Images"][0]["ImageId"]

    [instance] = ec2.run_instances(ImageId=image, MinCount=1, MaxCount=1)["Instances"]

    assert instance["ImageId"] == image


def test_ec2_lists_the_latest_word_on_the_maintenance_that_health_announces(quiet_stack):
    ec2, now = quiet_stack.client("ec2"), datetime.now(UTC).replace(microsecond=0)
    closed, restarted = quiet_stack.aws.ec2.launch(), quiet_stack.aws.ec2.launch()

    def announce(instance, age, **more):
        detail = events.maintenance(instance.id, **more)["detail"]
        entry = {"Source": "aws.health", "DetailType": "AWS Health Event", "Detail": json.dumps(detail)}
        quiet_stack.client("events").put_events(Entries=[entry | {"Time": now - timedelta(minutes=age)}])

    def listed(instance):
        [status] = ec2.describe_instance_status(InstanceIds=[instance.id])["InstanceStatuses"]
        return [(one["Code"], one["NotBefore"], one["Description"].split()[0]) for one in status["Events"]]

    soon, later = now + timedelta(days=1), now + timedelta(days=9)
    announce(closed, 1, start=soon, status="closed")
    announce(closed, 2, start=later)
    announce(restarted, 2, start=soon)
    announce(restarted, 1, start=later)
    announce(restarted, 0, detail={"startTime": "never"})
    assert listed(closed) == [("instance-retirement", soon, "[Canceled]")]
    assert listed(restarted) == [("instance-retirement", later, "The")]

    ec2.stop_instances(InstanceIds=[restarted.id])
    ec2.start_instances(InstanceIds=[restarted.id])
    announce(restarted, 1, start=later)
    assert listed(restarted) == [("instance-retirement", later, "[Completed]")]

    announce(closed, 0, start=later)
    announce(closed, 0, code="AWS_EC2_INSTANCE_STOP_SOMETHING_NEW")
    assert listed(closed) == [("instance-retirement", later, "The")]
