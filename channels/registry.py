"""Which adapters exist. A module is imported only when its adapter is asked for."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from channels.contract import Channel

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

_NULL = {"capture": "channels.null:Capture", "null": "channels.null:Null"}
NULL_ADAPTERS = frozenset(_NULL)
BUILT_IN: dict[Channel, dict[str, str]] = {
    "email": {
        "smtp": "channels.email.smtp:Smtp",
        "ses": "channels.email.ses:Ses",
        "sendgrid": "channels.email.sendgrid:SendGrid",
        "mailgun": "channels.email.mailgun:Mailgun",
        "postmark": "channels.email.postmark:Postmark",
        "resend": "channels.email.resend:Resend",
    },
    "sms": {
        "twilio": "channels.sms.twilio:Twilio",
        "vonage": "channels.sms.vonage:Vonage",
        "sns": "channels.sms.sns:Sns",
    },
    "webhook": {"http": "channels.webhook.http:HttpWebhook"},
}


def built_in(channel: Channel) -> dict[str, str]:
    return BUILT_IN.get(channel, {}) | _NULL


def adapter_names(channel: Channel) -> list[str]:
    return [*built_in(channel), *sorted(_installed(channel).names - built_in(channel).keys())]


def adapter_class(channel: Channel, name: str) -> Any:
    """The class, which has `Settings` and is built as `Adapter` describes. Built-in names cannot be replaced."""
    if path := built_in(channel).get(name):
        module, _, attribute = path.partition(":")
        return getattr(import_module(module), attribute)
    installed = _installed(channel)
    if name not in installed.names:
        raise LookupError(f"there is no {channel} adapter named {name!r}; choose {', '.join(adapter_names(channel))}")
    return installed[name].load()


def _installed(channel: Channel) -> "EntryPoints":
    from importlib.metadata import entry_points

    return entry_points(group=f"notification_gateway.{channel}")
