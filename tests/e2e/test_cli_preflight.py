"""What `make deploy` checks before it changes anything, and the rule that a private endpoint needs."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.e2e.cli import nodetender, operated_stack  # noqa: F401

BOOTSTRAP = "/cdk-bootstrap/hnb659fds/version"
BOTH = ("--cluster", "red,blue")


@pytest.fixture
def not_deployed(stack, monkeypatch):
    monkeypatch.setattr(stack.aws, "stacks", [])


@pytest.fixture
def bootstrapped(stack):
    stack.client("ssm").put_parameter(Name=BOOTSTRAP, Value="30", Type="String")
    yield
    stack.client("ssm").delete_parameter(Name=BOOTSTRAP)


def failures(findings):
    return {one["check"]: one["fix"] for one in findings if one["status"] == "fail"}


@pytest.mark.usefixtures("not_deployed", "bootstrapped")
def test_a_first_deploy_that_will_work_passes_and_only_reads(stack):
    calls = []
    stack.aws.interceptors.append(calls.append)
    try:
        done = nodetender("preflight", *BOTH)
    finally:
        stack.aws.interceptors.remove(calls.append)

    assert done.status == 0, done.err
    assert {call.action.partition(":")[2][:3] for call in calls} == {"Get", "Des"}


@pytest.mark.usefixtures("not_deployed")
def test_everything_that_would_break_a_deploy_is_told_at_once_with_its_fix(stack, monkeypatch):
    monkeypatch.setitem(stack.aws.eks["red"].description["accessConfig"], "authenticationMode", "CONFIG_MAP")
    network = stack.aws.eks["blue"].description["resourcesVpcConfig"]
    monkeypatch.setitem(network, "endpointPublicAccess", False)

    done = nodetender("preflight", *BOTH, "--json", "--yes")

    failed = failures(done.json["findings"])
    assert (done.status, failed.keys()) == (1, {"bootstrap", "authentication", "endpoint"})
    assert failed["bootstrap"][0].endswith("bootstrap aws://123456789012/us-east-1")
    assert failed["authentication"][0].endswith("authenticationMode=API_AND_CONFIG_MAP")


def test_a_misspelt_cluster_stops_an_update_too():
    done = nodetender("preflight", "--cluster", "red,bleu", "--json", "--yes")

    assert (done.status, failures(done.json["findings"]).keys()) == (1, {"authentication"})


def test_a_stack_that_takes_no_update_stops_it(stack, monkeypatch):
    monkeypatch.setitem(stack.aws.stacks[0], "StackStatus", "UPDATE_ROLLBACK_FAILED")

    assert failures(nodetender("preflight", *BOTH, "--json").json["findings"]).keys() == {"stack"}


@pytest.mark.parametrize("command", ["preflight", "grant"])
@pytest.mark.parametrize("place", [{"region": "eu-west-1"}, {"account": "444455556666"}])
def test_settings_for_another_place_are_refused(command, place):
    done = nodetender(command, settings={"clusters": ["red", "blue"]} | place)

    assert done.status == 2
    assert next(iter(place.values())) in done.error


def test_settings_for_this_place_pass():
    settings = {"clusters": ["red", "blue"], "region": "us-east-1", "account": "123456789012"}

    assert nodetender("preflight", settings=settings).status == 0


@pytest.mark.parametrize(
    ("unset", "advice"),
    [(["AWS_ACCESS_KEY_ID"], "aws login"), (["AWS_REGION", "AWS_DEFAULT_REGION"], "export AWS_REGION=")],
)
def test_missing_credentials_or_region_are_one_line_with_the_fix(monkeypatch, unset, advice):
    for name in unset:
        monkeypatch.delenv(name)

    done = nodetender("preflight", *BOTH)

    assert done.status == 1
    assert advice in done.error


@pytest.mark.parametrize(
    ("flags", "typed", "status"), [([], "", 1), ([], "no\n", 1), ([], "yes\n", 0), (["--yes"], "", 0)]
)
def test_it_asks_before_a_cluster_is_dropped(flags, typed, status):
    done = nodetender("preflight", "--cluster", "red", "--json", *flags, typed=typed)

    (risk,) = done.json["risks"]
    assert done.status == status
    assert "stop serving blue" in risk


def test_it_asks_before_a_missing_file_ends_a_dry_run_but_not_when_a_file_does(deploy):
    deploy({"clusters": ["red", "blue"], "policy": {"mode": "dry-run"}})

    without_file = nodetender("preflight", *BOTH, "--json")
    with_file = nodetender("preflight", settings={"clusters": ["red", "blue"]})

    assert (without_file.status, with_file.status) == (1, 0)
    assert "policy.mode" in without_file.json["risks"][0]
    assert "policy.mode is dry-run in the stack and act in the file" in with_file.out


@pytest.mark.usefixtures("bootstrapped")
def test_it_asks_before_a_second_stack_serves_the_same_cluster():
    done = nodetender("preflight", "--cluster", "red", "--stack", "second", "--json")

    (risk,) = done.json["risks"]
    assert done.status == 1
    assert "nodetender already serves red" in risk


@pytest.mark.usefixtures("bootstrapped")
def test_another_stack_that_cannot_be_read_is_a_question_and_no_failure(stack, monkeypatch):
    monkeypatch.setitem(stack.aws.templates["nodetender"], "Metadata", {})

    done = nodetender("preflight", "--cluster", "red", "--stack", "second", "--json", "--yes")

    assert (done.status, len(done.json["risks"])) == (0, 1)


def test_for_a_private_endpoint_doctor_prints_the_rule_to_add_and_how_to_remove_it(stack, monkeypatch):
    ec2, network = stack.client("ec2"), stack.aws.eks["red"].description["resourcesVpcConfig"]
    ours, theirs = (ec2.create_security_group(GroupName=name, Description=name)["GroupId"] for name in "ab")
    monkeypatch.setitem(network, "endpointPrivateAccess", True)
    monkeypatch.setitem(network, "clusterSecurityGroupId", theirs)
    described = stack.aws.stacks[0]
    description = f"nodetender/{stack.outputs['InstallationName']}/SecurityGroupId"
    output = {"OutputKey": "SecurityGroupId", "OutputValue": ours, "Description": description}
    monkeypatch.setitem(described, "Outputs", [*described["Outputs"], output])
    monkeypatch.setitem(described, "CreationTime", datetime.now(UTC) + timedelta(hours=1))  # no canary yet

    def fixes_after_opening(port):
        rule = {"IpProtocol": "tcp", "FromPort": port, "ToPort": port}
        rule["UserIdGroupPairs"] = [{"GroupId": ours}]
        ec2.authorize_security_group_ingress(GroupId=theirs, IpPermissions=[rule])
        return failures(nodetender("doctor", "--cluster", "red", "--json").json).get("security group")

    add, remove = fixes_after_opening(22)

    rule = f"--region us-east-1 --group-id {theirs} --protocol tcp --port 443 --source-group {ours}"
    assert add == f"aws ec2 authorize-security-group-ingress {rule}"
    assert remove.endswith(f"aws ec2 revoke-security-group-ingress {rule}")
    assert fixes_after_opening(443) is None
