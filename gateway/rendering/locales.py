"""Locale tags and time zone names, as people write them."""

import re
import zoneinfo
from functools import cache, lru_cache

_TAG = re.compile(r"[a-z]{2,3}(-[a-z0-9]{1,8}){0,6}", re.ASCII)
_POSIX_SUFFIX = re.compile(r"[.@].*")
# Regions that imply a script, so that zh-TW finds a zh-Hant folder before zh.
_SCRIPTS = {"zh-TW": "zh-Hant", "zh-HK": "zh-Hant", "zh-MO": "zh-Hant", "zh-CN": "zh-Hans", "zh-SG": "zh-Hans"}


@lru_cache(maxsize=2048)
def normalize_locale(text: str) -> str:
    """The BCP 47 spelling: `pt_br` and `pt_BR.UTF-8` give `pt-BR`."""
    tag = _POSIX_SUFFIX.sub("", text.strip()).replace("_", "-").lower()
    if not _TAG.fullmatch(tag):
        raise ValueError('not a locale; write a language tag such as "de" or "pt-BR"')
    language, *rest = tag.split("-")
    return "-".join([language, *({2: part.upper(), 4: part.title()}.get(len(part), part) for part in rest)])


@lru_cache(maxsize=2048)
def fallbacks(locale: str) -> tuple[str, ...]:
    """Where to look, in turn: `pt-BR`, `pt`, then "" for the template's own folder."""
    if not locale:
        return ("",)
    tag = normalize_locale(locale)
    return (tag, *fallbacks(_SCRIPTS.get(tag) or tag.rpartition("-")[0]))


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in zoneinfo.available_timezones() - {"localtime"}}


def check_timezone(text: str) -> str:
    """The zone's name as the IANA database spells it."""
    if name := _zones().get(text.strip().lower()):
        return name
    raise ValueError('not a time zone; write an IANA name such as "Europe/Berlin" or "UTC"')
