"""An envelope sender for one delivery, by which a bounce names it."""

LONGEST_TOKEN = 47
LONGEST_MAILBOX = 64 - LONGEST_TOKEN - len("+")  # RFC 5321 allows a local part 64


def own_return_path(token: str, domain: str, mailbox: str | None) -> str:
    """With a `mailbox`, which is an address at that domain, the token follows its name and a plus."""
    name = f"{mailbox.rpartition('@')[0]}+" if mailbox else ""
    return f"{name}{token}@{domain}".lower()


def check_mailbox(mailbox: str, domain: str) -> None:
    name, _, its_domain = mailbox.rpartition("@")
    if its_domain.lower() != domain.lower():
        raise ValueError("return_path must be at bounce_domain, to be the one mailbox for its bounces; or remove it")
    if len(name) > LONGEST_MAILBOX or "+" in name or not name.isascii():
        raise ValueError(
            f"with bounce_domain, return_path needs a name of at most {LONGEST_MAILBOX} ASCII characters and no plus"
        )
