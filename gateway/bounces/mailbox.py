"""One visit to an IMAP mailbox. Every call blocks."""

import contextlib
import logging
import ssl
from datetime import date

from imapclient import IMAPClient

from channels.errors import tidy
from gateway.settings.bounces import Imap

_TIMEOUT = 10
_KEYWORD = b"GatewayHandled"
logging.getLogger("imapclient").setLevel(logging.ERROR)  # its debug lines hold the login, and the mail


class Mailbox:
    def __init__(self, settings: Imap) -> None:
        """Logs in, and opens the folder."""
        trust = ssl.create_default_context(cafile=settings.ca_file)
        is_tls = settings.security == "tls"
        self._client = IMAPClient(
            settings.host, settings.effective_port, ssl=is_tls, ssl_context=trust, timeout=_TIMEOUT
        )
        try:
            if settings.security == "starttls":
                self._client.starttls(trust)
            password = settings.password.get_secret_value()
            log_in = self._client.login if (settings.username + password).isascii() else self._client.plain_login
            log_in(settings.username, password)
            folder = self._client.select_folder(settings.folder)
        except BaseException:
            self.close()
            raise
        self.validity: int = folder[b"UIDVALIDITY"]  # while this stays, so do the mails' numbers
        # Not \Seen, which anyone who looks into the mailbox sets. Some servers keep no keywords.
        takes_keywords = {rb"\*", _KEYWORD} & set(folder.get(b"PERMANENTFLAGS", ()))
        self._mark = _KEYWORD if takes_keywords else rb"\Flagged"
        self._unmarked = [b"UNKEYWORD", _KEYWORD] if takes_keywords else [b"UNFLAGGED"]

    def unhandled(self, after: int, since: date) -> list[int]:
        found = self._client.search([*self._unmarked, "SINCE", since, "UID", f"{after + 1}:*"])
        return sorted(number for number in found if number > after)  # a range to * always holds the newest

    def start_of(self, number: int, size: int) -> bytes:
        """It stays unread. Empty if it has been deleted meanwhile."""
        found = self._client.fetch([number], [f"BODY.PEEK[]<0.{size}>"]).get(number, {})
        return next((value or b"" for name, value in found.items() if name.startswith(b"BODY[]")), b"")

    def mark_handled(self, number: int) -> None:
        self._client.add_flags([number], [self._mark, rb"\Seen"], silent=True)

    def close(self) -> None:
        """Not by IMAP's CLOSE, which would remove mail that somebody else has marked as deleted."""
        with contextlib.suppress(Exception):
            self._client.logout()
        with contextlib.suppress(OSError):
            self._client.shutdown()


def what_failed(error: Exception, settings: Imap) -> str:
    password = settings.password.get_secret_value()
    quoted = password.replace("\\", "\\\\").replace('"', '\\"')
    spellings = [form for each in (password, quoted) for form in (each, repr(each.encode())[2:-1])]
    return tidy(str(error) or type(error).__name__, spellings)
