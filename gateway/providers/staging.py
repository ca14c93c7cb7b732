"""`only_recipients`. It judges the finished message, so it sees the very address that an adapter would be given."""

from yarl import URL

from channels.contract import Email, Message, Sms
from gateway.settings import Settings
from gateway.settings.only_recipients import ENDPOINT

NOT_LISTED = "Not sent: only_recipients does not list this recipient."


class OnlyRecipients:
    def __init__(self, settings: Settings) -> None:
        urls = {ENDPOINT + name: each.url.get_secret_value() for name, each in settings.endpoints.items()}
        self._listed = {urls.get(entry, entry) for entry in settings.only_recipients or ()}

    def excludes(self, message: Message) -> bool:
        return bool(self._listed) and self._listed.isdisjoint(_entries_that_would_list(message))


def _entries_that_would_list(message: Message) -> tuple[str, ...]:
    if isinstance(message, Email):
        address = message.recipient.lower()
        return address, address[address.rindex("@") :]
    if isinstance(message, Sms):
        return (message.to,)
    # An endpoint that is not set has only a name.
    return (message.url, str(URL(message.url).origin())) if "://" in message.url else ()
