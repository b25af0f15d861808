"""The settings file as people write it."""

from pathlib import Path

import pytest

from nodetender.errors import SettingsError
from nodetender.settings import file as settings_file
from nodetender.settings.model import MAX_CLUSTERS, MAX_OVERRIDES
from tests.unit.builders import HOUR, MINUTE

DRY = "policy:\n  mode: dry-run\nclusters:\n  - name: prod\n"
OVERRIDE = "clusters:\n  - name: prod\n    overrides:\n      - "
TAGS = {"CostCenter": "0042", "Owner": "José", "pci": "no"}
FILE = Path("nodetender.yaml")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(content, cluster=None):
    FILE.write_bytes(content if isinstance(content, bytes) else content.encode())
    return settings_file.load(cluster=cluster)


@pytest.mark.parametrize(
    "content",
    [
        DRY.replace("\n", "\r\n"),
        DRY.encode("utf-8-sig"),
        DRY.encode("utf-16"),
        DRY.encode("utf-16-be"),
        f"# café\n{DRY}".encode("cp1252"),
        DRY.replace(": ", ":\t").replace("\n", "\t\n\t# a comment\n"),
        DRY.replace(" ", "\N{NO-BREAK SPACE}"),
        DRY.replace("policy", "Policy").replace("mode: dry-run", "MODE: Dry_Run"),
        DRY.replace("dry-run", "'dry run'").replace("mode", '"mode"'),
        f"---\n{DRY}---\n",
        f"{DRY}    policy:\n    overrides:\nhooks:\nnetwork:\nnotifications:\n",
        '{"policy": {"mode": "dry-run"}, "clusters": ["prod"]}',
    ],
)
def test_the_same_settings_are_read_however_they_were_saved(content):
    settings = load(content)

    assert [(one.name, settings.policy_for(one).mode) for one in settings.clusters] == [("prod", "dry-run")]


@pytest.mark.parametrize("text", ["2024", "007", "1.10", "1e3", "true", "no", "2030-01-15"])
def test_a_name_or_label_that_looks_like_something_else_stays_as_typed(text):
    (cluster,) = load(
        f"clusters: [{{name: {text}, overrides: [{{match: {{v: {text}}}, policy: {{}}}}]}}]"
    ).clusters

    assert (cluster.name, cluster.overrides[0].match) == (text, {"v": text})


@pytest.mark.parametrize(
    ("line", "key", "value"),
    [
        ("hookTimeout: 1h 30m", "hook_timeout", 1.5 * HOUR),
        ("hook-timeout: PT5M", "hook_timeout", 5 * MINUTE),
        ("hook_timeout: 0", "hook_timeout", 0 * MINUTE),
        ("delete_at_deadline: No", "delete_at_deadline", False),
        ("budget: 20 %", "budget", "20%"),
    ],
)
def test_keys_and_values_are_read_in_their_usual_spellings(line, key, value):
    assert getattr(load(f"policy:\n  {line}\n", "prod").policy, key) == value


@pytest.mark.parametrize(
    ("line", "key", "value"),
    [
        ("account: 011122223333", "account", "011122223333"),
        ("Account: 1111-2222-3333", "account", "111122223333"),
        ("region: EU-West-1", "region", "eu-west-1"),
        ("logRetention: 30 Days", "log_retention", 30),
        ("log_retention: 365", "log_retention", 365),
        ("log_retention: Forever", "log_retention", "forever"),
        ("tags: {CostCenter: 0042, Owner: José, pci: no}", "tags", TAGS),
        ("tags:", "tags", None),
    ],
)
def test_a_companys_settings_are_read_in_their_usual_spellings(line, key, value):
    assert getattr(load(line, "prod"), key) == value


def test_anchors_and_merge_keys_share_a_policy():
    settings = load(
        "clusters:\n"
        "  - {name: a, policy: &careful {mode: dry-run, rebalance: cordon}}\n"
        "  - {name: b, policy: *careful}\n"
        "  - {name: c, policy: {rebalance: drain, <<: [*careful, {mode: act}]}}\n"
    )

    assert [(one.policy.mode, one.policy.rebalance) for one in settings.clusters] == [
        ("dry-run", "cordon"),
        ("dry-run", "cordon"),
        ("dry-run", "drain"),
    ]


@pytest.mark.parametrize("rest", ["", "clusters:\n"])
def test_a_file_without_clusters_gives_its_policy_to_those_named(rest):
    settings = load(f"policy: {{mode: dry-run}}\n{rest}", "red, blue")

    assert [settings.policy_for(one).mode for one in settings.clusters] == ["dry-run", "dry-run"]


def test_naming_a_cluster_never_drops_the_files_others():
    assert [one.name for one in load("clusters: [red, blue]", "red").clusters] == ["red", "blue"]
    with pytest.raises(SettingsError, match="'green' is not listed"):
        load("clusters: [red, blue]", "green")


def test_a_cluster_name_needs_no_file():
    assert settings_file.load(cluster="prod").clusters[0].name == "prod"


@pytest.mark.parametrize("name", ["nodetender.yml", "NodeTender.yaml", "nodetender.yaml.txt"])
def test_a_file_under_a_nearly_right_name_is_not_passed_over(name):
    Path(name).write_text(DRY)

    with pytest.raises(SettingsError, match=f"^{name}: .* rename it"):
        settings_file.load(cluster="prod")


def test_a_broken_link_is_not_taken_for_no_file():
    FILE.symlink_to("elsewhere.yaml")

    with pytest.raises(SettingsError, match="No such file"):
        settings_file.load(cluster="prod")


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{DRY}policy:\n  rebalance: drain\n", "line 5: the key policy is given twice"),
        (f"{DRY}Policy:\n  rebalance: drain\n", "the key policy is given twice"),
        ("policy: {<<: {budget: 1}, mode: dry-run, mode: act}", "line 1: the key mode is given twice"),
        (
            "clusters:\n- &a {name: a, policy: {mode: ignore}}\n- {<<: *a, name: b, policy: {budget: 1}}",
            "line 3: policy replaces the merged policy, so it must repeat its mode",
        ),
        (DRY.replace("dry-run", ""), "policy.mode: has no value"),
        (DRY.replace("dry-run", '""'), "policy.mode: should be 'act', 'dry-run' or 'ignore'"),
        (DRY.replace("  mode", "mode"), "mode: unknown key"),
        (DRY.replace("mode: ", "mode:"), "policy: should be keys and values"),
        (DRY.replace("name", "nmae"), "clusters[0].nmae: unknown key"),
        ("clusters: [prod]\n---\npolicy: {mode: dry-run}", "line 3: begins a second document"),
        (DRY.replace("  mode", "\tmode"), "line 2: is indented with a tab"),
        (f"{OVERRIDE}match: {{team: legacy}}\n", "clusters[0].overrides[0].policy: is required"),
        (f"{OVERRIDE}{{match: {{}}, policy: {{}}}}", "clusters[0].overrides[0].match: should not be empty"),
        (f"{OVERRIDE}{{match: {{team: }}, policy: {{}}}}", "match.team: has no value"),
        (f"{OVERRIDE}{{match: {{team: 'a,b'}}, policy: {{}}}}", "match.team: should look like one label's"),
        (f"{OVERRIDE}{{match: {{a=b: c}}, policy: {{}}}}", "match.a=b: should look like a label's key"),
        (f"{OVERRIDE}{{match: {{a: b}}, policy: {{budget: 1}}}}", "an override cannot set it"),
        ("clusters: [a]\npolicy: {rebalance_hold: 30}", "policy.rebalance_hold: should be a duration with"),
        ("clusters: [a]\npolicy: {hook_timeout: 49h}", "policy.hook_timeout: should be less than or equal"),
        ("clusters: [a]\npolicy: {budget: 0}", "policy.budget: should be a share"),
        ("clusters: [a]\ntrack_instances: maybe", "track_instances: should be true or false"),
        ("clusters: [a]\naccount: 12345", "account: should look like 111122223333"),
        ("clusters: [a]\nlog_retention: 45d", "log_retention: should be forever, or one of these days: 1,"),
        ("clusters: [a]\nlog_retention:", "log_retention: has no value"),
        ("clusters: [a]\ntags: {team: }", "tags.team: has no value"),
        ("clusters: [a]\ntags: {team: ''}", "tags.team: String should have at least 1 character"),
        ("clusters: [a]\ntags: {'aws:team': a}", "tags.aws:team: should not start with aws:"),
        ("clusters: [a]\ntags: {team: '${Token[x]}'}", "tags.team: should hold only letters"),
        ("clusters: [a]\ntags: {owner: José}".encode("cp1252"), "tags.owner: should hold only letters"),
        ("clusters: [a]\ntags: {team: a, Team: b}", "team is given twice"),
        ("clusters: [a]\npermissions_boundary: '*'", "permissions_boundary: should look like a policy's"),
        ("clusters: [a]\nencryption_key: alias/ours", "an alias will not do"),
        ("clusters: [a, a]", "clusters: two clusters are named a"),
        ("clusters: prod", "clusters: should be a list"),
        (f"{OVERRIDE}{{match: {{team: ! legacy}}, policy: {{}}}}", "the tag ! is not supported"),
        ("clusters: [!Ref Name]", "line 1: the tag !Ref is not supported"),
        ("clusters: [{name: a, role_arn: 'arn:aws:iam::111122223333:role/*'}]", "role_arn: should look like"),
        ("clusters: [{name: a, endpoint: 'https://a'}]", "clusters[0]: endpoint and ca go together"),
        ("clusters: [{name: a, endpoint: 'https://a', ca: x}]", "clusters[0].ca: should be a certificate"),
        ('"\\e[31m\\n": 1', "\\x1b[31m\\n: unknown key"),
        ("- prod", "should be keys and values"),
        ("", "clusters: is required"),
        ("clusters: [prod\n", "line 2: expected ',' or ']'"),
        (b"a: b\n\x01", "line 2: holds a character that is not text"),
        ("a: &a [*a]", "line 1: the alias *a is inside its own anchor"),
        ("a: *b", "line 1: found undefined alias 'b'"),
        (BOMB, "more than 50,000 values"),
        ("a: " + "[" * 100_000, "line 1: is nested more than 20 deep"),
        ("#" * (512 * 1024 + 1), "is larger than 512 KiB"),
        (f"clusters: {[f'c{n}' for n in range(MAX_CLUSTERS + 1)]}", "clusters: should have at most 100"),
        (
            f"{OVERRIDE}&o {{match: {{a: b}}, policy: {{}}}}\n" + "      - *o\n" * MAX_OVERRIDES,
            "overrides: should have at most 100",
        ),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_a_bad_file_is_refused_in_one_line_with_its_name_the_key_and_the_cause(content, message):
    with pytest.raises(SettingsError) as refusal:
        load(content)

    line = str(refusal.value)
    assert line.startswith("nodetender.yaml: ")
    assert message in line
    assert line.isprintable()


def test_the_two_values_that_aws_gives_in_seconds_take_a_bare_number():
    policy = load("clusters: [a]\npolicy: {hook_timeout: 3600, load_balancer_wait: 60}").policy

    assert (policy.hook_timeout, policy.load_balancer_wait) == (HOUR, MINUTE)
