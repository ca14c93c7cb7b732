"""Plain text as Slack, Discord and Teams take it. It shows as written, and mentions nobody."""

import json
import re
from collections.abc import Callable

from channels.contract import WebhookFormat

_SLACK_SECTION, _SLACK_LIMIT = 3000, 40_000
# Slack refuses blocks of about 13,000 characters in all, their JSON included, though it documents no such limit.
_SLACK_BLOCKS_LIMIT = 12_000
_DISCORD_LIMIT = 2000
_TEAMS_LIMIT_BYTES = 28_000
# A backslash inside a link would break it, so a URL without Markdown's brackets is matched first and left alone.
_DISCORD_MARKUP = re.compile(r"(https?://[^\s<>\[\]\\*`|]+)|[\\*_~`|\[\]<]|(?:^|(?<=^ ))[#>-]", re.MULTILINE)


def chat_body(format: WebhookFormat, text: str) -> bytes:
    """The request's body. Raise ValueError if the service would refuse or cut the text."""
    if not text.strip():
        raise ValueError(f"the text for {format.title()} is empty")
    return _FORMATS[format](text)


def _slack(text: str) -> bytes:
    escaped = _slack_escape(text)
    _check_size("Slack", len(escaped), _SLACK_LIMIT, "characters once escaped")
    # Only plain_text is free of formatting; the top-level text is what a push notification shows.
    sections = [_slack_escape(part) for part in _slack_sections(text)]
    blocks = [{"type": "section", "text": {"type": "plain_text", "text": each, "emoji": False}} for each in sections]
    if len(_json(blocks)) > _SLACK_BLOCKS_LIMIT:
        return _json({"text": escaped, "mrkdwn": False})
    return _json({"text": sections[0], "mrkdwn": False, "blocks": blocks})


def _slack_escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _slack_sections(text: str) -> list[str]:
    """Cut into parts that fit a section once escaped, at a line's end where one is near."""
    parts = []
    while text:
        size = _SLACK_SECTION
        while (escaped := len(_slack_escape(text[:size]))) > _SLACK_SECTION:
            size = size * _SLACK_SECTION // escaped
        if size < len(text):
            size = text.rfind("\n", size // 2, size) + 1 or size
        parts.append(text[:size])
        text = text[size:]
    return [part for part in parts if part.strip()]


def _discord(text: str) -> bytes:
    content = _DISCORD_MARKUP.sub(lambda found: found[1] or "\\" + found[0], text)
    _check_size("Discord", len(content), _DISCORD_LIMIT, "characters once escaped")
    return _json({"content": content, "allowed_mentions": {"parse": []}})


def _teams(text: str) -> bytes:
    # A TextRun, unlike a TextBlock, reads no Markdown; a mention would need `msteams.entities`.
    lines = [{"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": text}]}]
    card = {"type": "AdaptiveCard", "version": "1.2", "body": lines}
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    body = _json({"type": "message", "attachments": [attachment]})
    _check_size("Teams", len(body), _TEAMS_LIMIT_BYTES, "bytes as a card")
    return body


def _check_size(service: str, size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise ValueError(f"the text is {size:,} {unit}, and {service} takes at most {limit:,}")


def _json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


_FORMATS: dict[str, Callable[[str], bytes]] = {"slack": _slack, "discord": _discord, "teams": _teams}
