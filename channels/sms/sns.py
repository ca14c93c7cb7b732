"""SMS through Amazon SNS. It reports deliveries only to CloudWatch, so there are no receipts."""

import re
from html import unescape
from typing import Literal
from urllib.parse import urlencode

from channels.aws import AwsClient, AwsSettings, refusal
from channels.contract import Accepted, Limits, Sms
from channels.email.refusals import sender_refused
from channels.errors import DeliveryError
from channels.outbound import FORM
from channels.outbound.reply import Reply
from channels.sms.settings import Sender

_SENDER_WORDS = re.compile(r"sender[ -]?id|origination ?(number|identity)", re.I)


class SnsSettings(AwsSettings):
    sender: Sender | None = None
    sms_type: Literal["Transactional", "Promotional"] = "Transactional"


class Sns:
    Settings = SnsSettings

    def __init__(self, settings: SnsSettings, limits: Limits) -> None:
        self._settings = settings
        self._aws = AwsClient(settings, limits, prefix="sns", signing_name="sns")

    async def send(self, message: Sms) -> Accepted:
        sender = message.sender or self._settings.sender
        fields = {"Action": "Publish", "PhoneNumber": message.to, "Message": message.text}
        fields |= _attributes(self._settings.sms_type, sender)
        reply = await self._call(fields, is_default_sender=sender == self._settings.sender)
        if not (message_id := _element(reply, "MessageId")):
            raise reply.unreadable()
        return Accepted(provider_id=message_id)

    async def check(self) -> str:
        try:
            await self._call({"Action": "GetSMSAttributes"}, is_default_sender=True)
        except DeliveryError as error:
            # AWS checks the signature before the policy, and a key that may only publish is as it should be.
            if not error.words.startswith("AuthorizationError"):
                raise
            return "AWS knows the credentials; without sns:GetSMSAttributes nothing more can be checked"
        return f"SNS in {self._settings.region} accepts the credentials"

    async def aclose(self) -> None:
        await self._aws.aclose()

    async def _call(self, fields: dict[str, str], *, is_default_sender: bool) -> Reply:
        reply = await self._aws.request("POST", "/", FORM, urlencode({"Version": "2010-03-31", **fields}).encode())
        if reply.ok:
            return reply
        code = _element(reply, "Code")
        words = self._aws.words(reply, code, _element(reply, "Message"))
        raise sender_refused(words, is_default_sender) if _SENDER_WORDS.search(words) else refusal(reply, code, words)


def _attributes(sms_type: str, sender: str | None) -> dict[str, str]:
    attributes = {"AWS.SNS.SMS.SMSType": sms_type}
    if sender:
        is_number = sender.lstrip("+").isdigit()
        attributes["AWS.MM.SMS.OriginationNumber" if is_number else "AWS.SNS.SMS.SenderID"] = sender
    return {
        f"MessageAttributes.entry.{number}.{field}": text
        for number, (name, value) in enumerate(attributes.items(), 1)
        for field, text in (("Name", name), ("Value.DataType", "String"), ("Value.StringValue", value))
    }


def _element(reply: Reply, name: str) -> str:
    found = re.search(f"<{name}>([^<]*)</{name}>", reply.text)
    return unescape(found[1]) if found else ""
