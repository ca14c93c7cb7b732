"""Template files as text, by their path from the template folder."""

import re
from collections.abc import Mapping

from gateway.rendering.errors import Broken, TemplateProblem

Files = Mapping[str, str]
_NOT_TEXT = re.compile("[\0\x02\x03\ud800-\udfff]")
UNREADABLE = "\0unreadable: "
TENANTS = "_tenants/"


def folder_of(tenant: str) -> str:
    """What the paths of a tenant's overrides start with; nothing for the shared files."""
    return f"{TENANTS}{tenant}/" if tenant else ""


def check_encoding(path: str, text: str) -> None:
    if text.startswith(UNREADABLE):
        raise Broken(TemplateProblem(path, 1, text.removeprefix(UNREADABLE)))
    if found := _NOT_TEXT.search(text):
        line = text.count("\n", 0, found.start()) + 1
        raise Broken(
            TemplateProblem(
                path, line, "save this file as UTF-8: it is in another encoding, or holds a control character"
            )
        )
