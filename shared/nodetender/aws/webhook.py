"""Posts text to a chat's incoming webhook. Its URL is a credential, so no error ever shows it."""

import html
import re
import time

import urllib3

from nodetender.aws.clients import Aws, calling
from nodetender.errors import Failure

_SECRET_SECONDS = 300  # so that a rotated URL takes effect without a deploy
_TIMEOUT = urllib3.Timeout(connect=2, read=3)

# EC2's own names end in a domain that leads nowhere, and people want to copy them.
_EC2_NAME = r"(?<![\w.-])(?:ip-[\d-]+|i-[0-9a-f]+)\.(?:ec2|[a-z0-9-]+\.compute)\.internal(?![\w.-])"
# What chats turn into a link or a mention with no markup: a.com, x://y, @here, #general.
_ACTIVE = re.compile(rf"({_EC2_NAME})|(?<=\S)\.(?=\w)|:(?=//)|@|[#~](?=\w)")


def inert(text: str) -> str:
    """Pods' names and admission webhooks' refusals are other people's words, and must stay words."""
    bracketed = _ACTIVE.sub(lambda found: found[1] or f"[{found[0]}]", text)
    # Slack's markup is in angle brackets, and Markdown's link is [words](address).
    return html.escape(bracketed, quote=False).replace("](", "] (")


class Webhook:
    def __init__(self, aws: Aws, secret_arn: str) -> None:
        self._aws, self._secret_arn = aws, secret_arn
        self._http = urllib3.PoolManager(retries=False, timeout=_TIMEOUT)
        self._cached = ("", 0.0)

    def post(self, text: str) -> None:
        # Only `text`: Google Chat refuses keys that it does not know.
        body, url = {"text": inert(text)}, self._url()
        try:
            status = self._http.request("POST", url, json=body, redirect=False).status
        except urllib3.exceptions.HTTPError as error:
            raise Failure(f"could not post to the webhook: {type(error).__name__}") from None
        if not 200 <= status < 300:
            self._cached = ("", 0.0)
            raise Failure(f"the webhook answered HTTP {status}")

    def _url(self) -> str:
        if time.time() - self._cached[1] > _SECRET_SECONDS:
            with calling("read the webhook's secret"):
                secrets = self._aws.client("secretsmanager", self._secret_arn.split(":")[3])
                secret = secrets.get_secret_value(SecretId=self._secret_arn).get("SecretString", "")
            # The console stores a secret as JSON, under a key of the user's choosing.
            urls = re.findall(r'https?://[^\s"]+', secret, re.IGNORECASE)
            if len(urls) != 1:
                raise Failure(f"the secret {self._secret_arn} should hold one URL")
            self._cached = urls[0], time.time()
        return self._cached[0]
