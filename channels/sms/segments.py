"""How long a text is, and how many SMS segments it is billed as."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

MAX_LENGTH = 1600

_ONE_UNIT = " \r\n!\"#$%&'()*+,-./:;<=>?@_£¥èéùìòÇØøÅåΔΦΓΛΩΠΨΣΘΞÆæßÉ¤¡ÄÖÑÜ§¿äöñüà"
_TWO_UNITS = "^{}\\[]~|€\f"
_NOT_GSM = re.compile(f"[^A-Za-z0-9{re.escape(_ONE_UNIT + _TWO_UNITS)}]")
# What a segment boundary must not cut: a flag, or a character with its accents, skin tone and joined emoji.
_GRAPHEME = re.compile(
    "[\U0001f1e6-\U0001f1ff]{2}|.(?:[\u0300-\u036f\u20e3\ufe0f\U0001f3fb-\U0001f3ff]|\u200d.){0,15}", re.DOTALL
)


@dataclass(slots=True, frozen=True)
class Measure:
    encoding: Literal["GSM-7", "UCS-2"]
    segments: int
    forced_by: str | None = None  # the first character that GSM-7 lacks


def length(text: str) -> int:
    """In UTF-16 units, as it is sent and as providers count it: most emoji take two or more."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def measure(text: str) -> Measure:
    if foreign := _NOT_GSM.search(text):
        sizes = [length(each) for each in _GRAPHEME.findall(text)]
        return Measure("UCS-2", 1 if sum(sizes) <= 70 else _pack(sizes, 67), foreign[0])
    sizes = [2 if each in _TWO_UNITS else 1 for each in text]
    return Measure("GSM-7", 1 if sum(sizes) <= 160 else _pack(sizes, 153))


def _pack(sizes: Iterable[int], capacity: int) -> int:
    segments, used = 1, 0
    for size in sizes:
        if used + size > capacity:
            segments, used = segments + 1, 0
        used += size
    return segments
