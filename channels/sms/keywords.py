"""The replies by which a person stops texts, or starts them again."""

import re

from channels.addresses import todays_number
from channels.contract import Consent

_STOP = frozenset({"STOP", "STOPALL", "UNSUBSCRIBE", "CANCEL", "END", "QUIT", "REVOKE", "OPTOUT"})
_START = frozenset({"START", "UNSTOP", "YES"})


def consent(phone: str, text: str) -> list[Consent]:
    """Nothing, unless the whole text is a keyword and came from a phone number."""
    word = re.sub(r"[\s.!-]", "", text).upper()
    if word in _STOP | _START and re.fullmatch(r"\+[0-9]{5,15}", phone):
        return [Consent(todays_number(phone), given=word in _START)]
    return []
