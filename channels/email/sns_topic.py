"""Messages that one SNS topic posts to us, and the proof that they came from it."""

import re
from base64 import b64decode
from urllib.parse import urlencode

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.hashes import SHA1, SHA256, HashAlgorithm
from cryptography.x509 import load_pem_x509_certificate

from channels.aws import endpoint
from channels.contract import Limits
from channels.errors import DeliveryError, Unverified
from channels.outbound import http_client
from channels.outbound.reply import json_object

_HASHES: dict[str, HashAlgorithm] = {"1": SHA1(), "2": SHA256()}
_CONFIRMATION = ("Message", "MessageId", "SubscribeURL", "Timestamp", "Token", "TopicArn", "Type")
_SIGNED_FIELDS = {
    "Notification": ("Message", "MessageId", "Subject", "Timestamp", "TopicArn", "Type"),
    "SubscriptionConfirmation": _CONFIRMATION,
    "UnsubscribeConfirmation": _CONFIRMATION,
}
_MAX_KEYS = 16


class Topic:
    def __init__(self, arn: str, base_url: str | None, limits: Limits) -> None:
        self._arn = arn
        self._base_url = base_url or endpoint("sns", region=arn.split(":")[3])
        # The topic's own region, exactly: a looser pattern also matches S3 buckets that anyone can create.
        self._certificate_url = re.compile(re.escape(self._base_url) + r"/SimpleNotificationService-[0-9A-Za-z]+\.pem")
        self._http = http_client(limits)
        self._keys: dict[str, RSAPublicKey] = {}

    async def receive(self, body: bytes) -> str | None:
        """Return a notification's message, or confirm a subscription. Raise `Unverified` for anything else."""
        fields = {name: value for name, value in json_object(body).items() if isinstance(value, str)}
        await self._verify(fields)
        if fields["Type"] == "SubscriptionConfirmation":
            query = urlencode({"Action": "ConfirmSubscription", "TopicArn": self._arn, "Token": fields.get("Token")})
            reply = await self._http.request("GET", f"{self._base_url}/?{query}", {}, repeatable=True)
            if not reply.ok:
                raise DeliveryError("transient", f"SNS answered HTTP {reply.status} to confirming the subscription")
        return fields.get("Message") if fields["Type"] == "Notification" else None

    async def aclose(self) -> None:
        await self._http.aclose()

    async def _verify(self, fields: dict[str, str]) -> None:
        # SNS signs the messages of every AWS customer with the same key.
        if fields.get("TopicArn") != self._arn:
            raise Unverified("the message is not from topic_arn")
        names, algorithm = _SIGNED_FIELDS.get(fields.get("Type", "")), _HASHES.get(fields.get("SignatureVersion", ""))
        if not names or not algorithm:
            raise Unverified("the message has an unknown Type or SignatureVersion")
        key = await self._key(fields.get("SigningCertURL", ""))
        signed = "".join(f"{name}\n{fields[name]}\n" for name in names if name in fields)
        try:
            key.verify(b64decode(fields.get("Signature", "")), signed.encode(), PKCS1v15(), algorithm)
        except (InvalidSignature, ValueError):
            raise Unverified("the SNS signature does not match") from None

    async def _key(self, url: str) -> RSAPublicKey:
        if url in self._keys:
            return self._keys[url]
        if not self._certificate_url.fullmatch(url):
            raise Unverified("SigningCertURL does not belong to SNS in the topic's region")
        reply = await self._http.request("GET", url, {}, repeatable=True)
        if reply.status == 429 or reply.status >= 500:
            raise DeliveryError("transient", f"SNS answered HTTP {reply.status} for its signing certificate")
        try:
            key = load_pem_x509_certificate(reply.body).public_key()
        except ValueError:
            key = None
        if not isinstance(key, RSAPublicKey):
            raise Unverified("SNS has no certificate at SigningCertURL")
        if len(self._keys) >= _MAX_KEYS:
            self._keys.clear()
        self._keys[url] = key
        return key
