"""What the SES and SNS adapters share. botocore finds credentials and signs; our own client sends."""

import asyncio
import re
import time
from collections.abc import Mapping
from functools import cache
from importlib.util import find_spec
from typing import Annotated, Any, Self

from pydantic import StringConstraints, model_validator

from channels.contract import Limits
from channels.errors import DeliveryError, tidy
from channels.outbound import http_client
from channels.outbound.reply import Reply
from channels.settings import AdapterSettings, BaseUrl, Text, Token

REGION = r"[a-z]{2,4}(?:-[a-z]+)+-[0-9]+"
_THROTTLED = {"Throttled", "Throttling", "ThrottlingException", "TooManyRequestsException", "LimitExceededException"}
_BAD_CREDENTIALS = {"ExpiredToken", "ExpiredTokenException", "IncompleteSignature", "RequestExpired", "AccessDenied"}
# botocore renews temporary credentials at least ten minutes before they end, so a copy this old still works.
_CREDENTIALS_SECONDS = 60


class AwsSettings(AdapterSettings):
    region: Annotated[str, StringConstraints(strip_whitespace=True, pattern=rf"^\s*{REGION}\s*$")]
    access_key_id: Text | None = None
    secret_access_key: Token | None = None
    profile: Text | None = None
    base_url: BaseUrl | None = None

    @model_validator(mode="after")
    def _usable(self) -> Self:
        self.require_together("access_key_id", "secret_access_key")
        if not find_spec("botocore"):
            raise ValueError("this adapter needs botocore: install notification-gateway[aws]")
        return self


def endpoint(prefix: str, region: str) -> str:
    return f"https://{prefix}.{region}.{_dns_suffix(region)}"


@cache
def _dns_suffix(region: str) -> str:
    """Each of AWS's partitions has its own. A region that botocore cannot place is taken to be in the public one."""
    from botocore.loaders import create_loader

    for partition in create_loader().load_data("partitions")["partitions"]:
        if region in partition["regions"] or re.match(partition["regionRegex"], region):
            return str(partition["outputs"]["dnsSuffix"])
    return "amazonaws.com"


class AwsClient:
    def __init__(self, settings: AwsSettings, limits: Limits, *, prefix: str, signing_name: str) -> None:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        self._new_signer, self._new_request = SigV4Auth, AWSRequest
        self._settings, self._timeout, self._signing_name = settings, limits.timeout, signing_name
        self._base_url = settings.base_url or endpoint(prefix, settings.region)
        self._http = http_client(limits)
        self._proxy_url = limits.proxy
        self._session: Any = None
        self._credentials: Any = None
        self._fresh_until = 0.0
        self._lookup: asyncio.Task[DeliveryError | None] | None = None

    async def request(self, method: str, path: str, headers: Mapping[str, str], body: bytes | None = None) -> Reply:
        deadline = asyncio.get_running_loop().time() + self._timeout
        if time.monotonic() >= self._fresh_until:
            await self._renew_credentials(deadline)
        request = self._new_request(method, self._base_url + path, dict(headers), body)
        self._new_signer(self._credentials, self._signing_name, self._settings.region).add_auth(request)
        return await self._http.request(method, request.url, dict(request.headers.items()), body, deadline=deadline)

    def words(self, reply: Reply, code: str, message: str) -> str:
        # A signature error quotes the whole request, session token included.
        secrets = [self._credentials.secret_key, self._credentials.token]
        return tidy(f"{code}: {message}" if code else f"HTTP {reply.status}: {reply.text}", secrets)

    async def aclose(self) -> None:
        await self._http.aclose()

    async def _renew_credentials(self, deadline: float) -> None:
        """One lookup serves every send that waits. It reads files and may call AWS, so it runs in a thread."""
        if not self._lookup or self._lookup.done():
            self._lookup = asyncio.create_task(asyncio.to_thread(self._find_credentials))
        try:
            async with asyncio.timeout_at(deadline):
                problem = await asyncio.shield(self._lookup)
        except TimeoutError:
            problem = self._unreachable("timed out looking for AWS credentials")
        if problem:
            raise problem

    def _unreachable(self, words: str) -> DeliveryError:
        from channels.outbound.proxy import Proxy

        way = f" through {Proxy(self._proxy_url).name}" if self._proxy_url else ""
        return DeliveryError("transient", words + way, provider_fault=True)

    def _find_credentials(self) -> DeliveryError | None:
        """Return what is wrong, if anything."""
        from botocore.config import Config
        from botocore.exceptions import ProxyConnectionError
        from botocore.session import Session

        settings = self._settings
        try:
            if not self._session:
                self._session = Session(profile=settings.profile)
                self._session.set_config_variable("region", settings.region)
                if self._proxy_url:
                    # This reaches STS and SSO. The machine's and the container's metadata are read without a client.
                    proxies = dict.fromkeys(("http", "https"), self._proxy_url)
                    self._session.set_default_client_config(Config(proxies=proxies, retries={"max_attempts": 0}))
            if settings.access_key_id and settings.secret_access_key:
                self._session.set_credentials(settings.access_key_id, settings.secret_access_key.get_secret_value())
            if not (found := self._session.get_credentials()):
                self._session = None  # it would never read its files again
                advice = "set access_key_id and secret_access_key, or give the process a role"
                return DeliveryError("misconfigured", f"no AWS credentials found: {advice}")
            self._credentials = found.get_frozen_credentials()
        except ProxyConnectionError:
            return self._unreachable("cannot get AWS credentials: there is no connection to AWS")
        except Exception as error:  # its credential sources share no base class
            self._session = None
            cause = str(error)
            if self._proxy_url and "'ascii' codec can't encode" in cause:  # which quotes a part of the password
                cause = "botocore can log in to the proxy only with a name and password in ASCII"
            words = tidy(f"cannot get AWS credentials: {cause}", settings.secret_values())
            return DeliveryError("misconfigured", words)
        self._fresh_until = time.monotonic() + _CREDENTIALS_SECONDS
        return None


def refusal(reply: Reply, code: str, words: str) -> DeliveryError:
    """Classify the errors that all AWS services have. Several of them come with status 400."""
    if code in _THROTTLED:
        return DeliveryError("transient", words, provider_fault=True, retry_after=reply.retry_after, overloaded=True)
    if code in _BAD_CREDENTIALS:
        return DeliveryError("misconfigured", words)
    return reply.provider_error(words)
