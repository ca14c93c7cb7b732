"""Who a text is from."""

import re


def check_sender(text: str) -> str:
    """Return the sender in the form that `Sms.sender` takes, or raise ValueError."""
    text = text.strip()
    if text.startswith("+"):
        text = re.sub(r"[ ().-]", "", text)
    if not re.fullmatch(r"\+?[0-9]{3,15}|[A-Za-z0-9 &._-]{1,11}", text):
        raise ValueError("must be a phone number such as +12025550100, a short code, or a name of up to 11 characters")
    return text
