"""The commands take their credentials from profiles that sign in through a browser."""

import hashlib
import json
import os
import subprocess
import sys
from contextlib import closing

import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from nodetender_local.loopback import Reply, Server

ACCOUNT = "111122223333"
LATER = "2999-01-01T00:00:00Z"
SIGNED_IN = {"accessKeyId": "SIGNEDIN", "secretAccessKey": "testing", "sessionToken": "testing"}
IDENTITY = (
    f"<GetCallerIdentityResponse><GetCallerIdentityResult><Account>{ACCOUNT}</Account>"
    "</GetCallerIdentityResult></GetCallerIdentityResponse>"
)


def answer(request):
    """IAM Identity Center, and an STS that knows only the credentials of a sign-in."""
    if request.path.startswith("/federation/credentials"):
        return Reply(200, json.dumps({"roleCredentials": SIGNED_IN | {"expiration": 32e12}}).encode())
    return Reply(200, IDENTITY.encode()) if "=SIGNEDIN/" in request.headers["authorization"] else Reply(403)


def aws_login():
    """The profile, and where and what the AWS CLI caches for it."""
    session = f"arn:aws:iam::{ACCOUNT}:user/operator"
    key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
        Encoding.PEM,
        PrivateFormat.TraditionalOpenSSL,
        NoEncryption(),
    )
    token = {"accessToken": SIGNED_IN | {"accountId": ACCOUNT, "expiresAt": LATER}, "dpopKey": key.decode()}
    token |= {"refreshToken": "testing", "clientId": "testing"}
    return f"login_session = {session}", f"login/cache/{hashlib.sha256(session.encode()).hexdigest()}", token


def aws_sso_login():
    profile = (
        f"sso_session = company\nsso_account_id = {ACCOUNT}\nsso_role_name = Operator\n"
        "[sso-session company]\nsso_region = eu-west-1\nsso_start_url = https://example.com/start"
    )
    token = {"accessToken": "testing", "expiresAt": LATER}
    return profile, f"sso/cache/{hashlib.sha1(b'company').hexdigest()}", token


@pytest.fixture
def preflight(tmp_path):
    """With settings for another account, so that it stops once it knows whose credentials it has."""
    (tmp_path / "nodetender.yaml").write_text("clusters: [prod]\naccount: 444455556666\n")
    (tmp_path / ".aws").mkdir()
    code = "import sys; from nodetender_cli.main import main; sys.exit(main())"

    def preflight(profile):
        (tmp_path / ".aws/config").write_text(f"[profile work]\nregion = eu-west-1\n{profile}\n")
        with closing(Server(answer)) as aws:
            environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
            environment |= {"HOME": str(tmp_path), "AWS_PROFILE": "work", "AWS_ENDPOINT_URL": aws.url}
            environment |= {"AWS_EC2_METADATA_DISABLED": "true"}
            command = [sys.executable, "-c", code, "preflight"]
            done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        return done.stderr

    return preflight


@pytest.mark.parametrize("sign_in", [aws_login, aws_sso_login])
def test_a_profile_says_to_sign_in_and_then_works(preflight, tmp_path, sign_in):
    profile, cache, token = sign_in()

    (before,) = preflight(profile).splitlines()
    (cached := tmp_path / f".aws/{cache}.json").parent.mkdir(parents=True, exist_ok=True)
    cached.write_text(json.dumps(token))
    after = preflight(profile)

    assert "sign in" in before
    assert f"the credentials are of {ACCOUNT}" in after
