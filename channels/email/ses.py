"""Email through the Amazon SES v2 API, with its bounces, complaints and deliveries through SNS."""

import json
from collections.abc import Sequence
from typing import Annotated

from pybase64 import b64encode
from pydantic import StringConstraints

from channels.addresses import parse_mailbox
from channels.aws import REGION, AwsClient, AwsSettings, refusal
from channels.contract import Accepted, Callback, Email, Limits, Receipt
from channels.email.mime import compose
from channels.email.refusals import blames_account, blames_sender, sender_refused
from channels.email.ses_events import read_event
from channels.errors import DeliveryError, Unverified
from channels.outbound.reply import Reply
from channels.settings import BaseUrl, MailboxText, Text

_JSON = {"Content-Type": "application/json"}
_ACCOUNT_STOPPED = {"AccountSuspendedException", "SendingPausedException"}
_TOPIC_ARN = rf"^\s*arn:aws[a-z-]*:sns:{REGION}:[0-9]{{12}}:[A-Za-z0-9_-]+\s*$"


class SesSettings(AwsSettings):
    sender: MailboxText
    configuration_set: Text | None = None
    topic_arn: Annotated[str, StringConstraints(strip_whitespace=True, pattern=_TOPIC_ARN)] | None = None
    sns_base_url: BaseUrl | None = None


class Ses:
    Settings = SesSettings

    def __init__(self, settings: SesSettings, limits: Limits) -> None:
        from channels.email.sns_topic import Topic

        self._settings, self._sender = settings, parse_mailbox(settings.sender)
        self._aws = AwsClient(settings, limits, prefix="email", signing_name="ses")
        self._options = {"ConfigurationSetName": settings.configuration_set} if settings.configuration_set else {}
        self._topic = Topic(settings.topic_arn, settings.sns_base_url, limits) if settings.topic_arn else None
        self._receipt_expected = bool(self._topic and limits.receipt_url)

    async def send(self, message: Email) -> Accepted:
        mail = compose(message, self._sender)
        if mail.international:
            raise DeliveryError(
                "permanent", "SES takes no address that is not ASCII before its @-sign", conclusive=True
            )
        envelope = json.dumps({"Destination": {"ToAddresses": [message.recipient]}, **self._options})
        # Base64 needs no JSON escaping, which would be the slowest step for a large mail.
        body = b'%b,"Content":{"Raw":{"Data":"%b"}}}' % (envelope[:-1].encode(), b64encode(mail.as_bytes()))
        reply = await self._aws.request("POST", "/v2/email/outbound-emails", _JSON, body)
        if not reply.ok:
            raise self._refusal(reply, mail.sender, message.recipient)
        if not (message_id := reply.json().get("MessageId")):
            raise reply.unreadable()
        return Accepted(provider_id=str(message_id), receipt_expected=self._receipt_expected)

    async def check(self) -> str:
        reply = await self._aws.request("GET", "/v2/email/account", {})
        # AWS checks the signature before the policy, and a key that may only send is as it should be.
        if _error_code(reply) == "AccessDeniedException":
            return "AWS knows the credentials; without ses:GetAccount nothing more can be checked"
        if not reply.ok:
            raise self._refusal(reply, self._sender.address)
        account, place = reply.json(), f"SES in {self._settings.region}"
        if account.get("SendingEnabled") is False:
            raise DeliveryError("misconfigured", f"{place} has paused sending for this account")
        sandbox = "; the account is in the sandbox, and reaches only verified addresses"
        return f"{place} accepts the credentials" + (sandbox if account.get("ProductionAccessEnabled") is False else "")

    async def aclose(self) -> None:
        await self._aws.aclose()
        if self._topic:
            await self._topic.aclose()

    async def receipts(self, callback: Callback) -> Sequence[Receipt]:
        if not self._topic:
            raise Unverified("topic_arn is not set, so no SNS topic is trusted")
        event = await self._topic.receive(callback.body)
        return read_event(event) if event else []

    def _refusal(self, reply: Reply, sender: str, recipient: str = "") -> DeliveryError:
        code, problem = _error_code(reply), reply.json()
        said = str(problem.get("message") or problem.get("Message") or "")
        words = self._aws.words(reply, code, said)
        if code in _ACCOUNT_STOPPED:
            return DeliveryError("misconfigured", words)
        if code == "MailFromDomainNotVerifiedException" or blames_sender("", said, sender):
            return sender_refused(words, sender == self._sender.address)
        error = refusal(reply, code, words)
        is_accounts = error.kind == "permanent" and blames_account("", said, recipient)
        return DeliveryError("misconfigured", words) if is_accounts else error


def _error_code(reply: Reply) -> str:
    return reply.headers.get("x-amzn-ErrorType", "").partition(":")[0]
