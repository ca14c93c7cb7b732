"""What a mail that has come back says."""

from typing import Literal

from msgspec import Struct


class Failure(Struct):
    address: str  # where it failed in the end; "" if the report leaves that open
    code: str  # an enhanced status code, or ""
    words: str


class Report(Struct):
    # A notice is a report that asks nothing of us, such as of a delay or a success.
    kind: Literal["bounce", "complaint", "notice", "other"]
    failures: list[Failure] = []
    # Only of a bounce in prose, which an ordinary mail can resemble.
    author: str = ""
    return_path: str = ""
    # The first few anywhere in it, the quoted mail included.
    addresses: list[str] = []
