"""Take a notification's secret parameters out of a provider's error, which may quote the message.

The quote may be escaped, wrapped, in another case or only a part, so this looks for what the two have in common.
"""

import re
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

from gateway.delivery.escapes import Letter, readings, traced_readings

MASK = "•••"
SHORTEST_SECRET = 3
SHORTEST_PART = 4  # hidden if it has a digit, or stands as a word
NO_COINCIDENCE = 8  # so many characters in common are hidden wherever they stand
# Each piece of the words is sought in the secrets, so a bound on the words keeps the time linear.
LONGEST_WORDS = 600
# `tidy` cuts anywhere, and may leave too little of a secret to recognise, or half an escape.
_BEFORE_THE_CUT = re.compile(r"\S{1,80}(?=…\Z)")
_WORD = re.compile(rf"[^\W_]{{{SHORTEST_PART},}}")
_WORD_OF_A_SENTENCE = re.compile(r'(?<![^\s"])([A-Za-z]+)[:,.]? ')
_LINK = re.compile(r"https?://\S+")
# Such as "reset" and "token" in https://example.com/reset?token=…, but no value, nor a path's last part.
_LINK_WORD = re.compile(r"(?:^|(?<=[/.?&_-]))[a-z]{1,8}(?=[:./?=].)")

Span = tuple[int, int]


def without_secrets(words: str, secrets: dict[str, Any]) -> str:
    if texts := [reading for value in secrets.values() for text in _texts(value) for reading in readings(text)]:
        words = words if len(words) <= LONGEST_WORDS else words[:LONGEST_WORDS] + "…"
        hidden = _secret_positions(words, texts)
        runs = groupby(range(len(words)), hidden.__contains__)
        words = "".join(MASK if is_hidden else "".join(words[at] for at in run) for is_hidden, run in runs)
    return words.encode(errors="replace").decode()


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        # A key may be a secret too, unless it is a field's name.
        value = [*value.values(), *(key for key in value if not key.replace("_", "").isalpha())]
    if isinstance(value, list):
        for each in value:
            yield from _texts(each)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def _secret_positions(words: str, secrets: list[str]) -> set[int]:
    ordinary = {word for secret in secrets if _LINK.fullmatch(secret) for word in _LINK_WORD.findall(secret)}
    ordinary -= {secret.casefold() for secret in secrets}
    hidden = {at for span in _secret_spans(words, secrets, ordinary) for at in range(*span)}
    # "Unknown token Zq81…" has "tokenZq81" in common with the link.
    spared = (word for word in _WORD_OF_A_SENTENCE.finditer(words) if word[1].casefold() in ordinary)
    return hidden - {at for word in spared for at in range(*word.span())}


def _secret_spans(words: str, secrets: list[str], ordinary: set[str]) -> Iterator[Span]:
    # Without marks, "123 456" is "123456". With them, a password of little else is still found.
    with_marks, without_marks = _Secrets(secrets, _is_visible), _Secrets(secrets, str.isalnum)
    for letters in traced_readings(words):
        yield from with_marks.runs_in(letters)
        yield from without_marks.runs_in(letters)
        for word in _WORD.finditer("".join(letter[0] for letter in letters)):
            if (folded := word[0].casefold()) not in ordinary and with_marks.contain(folded):
                yield letters[word.start()][1], letters[word.end() - 1][2]
    if cut := _BEFORE_THE_CUT.search(words):
        yield cut.span()


def _is_visible(character: str) -> bool:
    return not character.isspace()


class _Secrets:
    """Compares in one case, and by only the characters that `counts` takes."""

    def __init__(self, secrets: list[str], counts: Callable[[str], bool]) -> None:
        self._counts = counts
        self._each = {"".join(filter(counts, secret.casefold())) for secret in secrets}
        self._all = " ".join(self._each)
        self._answers: dict[str, bool] = {}

    def contain(self, piece: str) -> bool:
        if piece not in self._answers:
            self._answers[piece] = piece in self._all
        return self._answers[piece]

    def runs_in(self, letters: list[Letter]) -> Iterator[Span]:
        kept = [
            (each, start, end) for letter, start, end in letters for each in letter.casefold() if self._counts(each)
        ]
        text = "".join(letter[0] for letter in kept)
        for size in range(SHORTEST_SECRET, NO_COINCIDENCE + 1):
            for at in range(len(text) - size + 1):
                if self._is_telling(text[at : at + size]):
                    yield kept[at][1], kept[at + size - 1][2]

    def _is_telling(self, piece: str) -> bool:
        if piece in self._each:
            return True
        is_unusual = len(piece) == NO_COINCIDENCE or (len(piece) >= SHORTEST_PART and any(map(str.isdigit, piece)))
        # Nearly every piece fails on its start, which pieces of all sizes share.
        return is_unusual and self.contain(piece[:SHORTEST_PART]) and self.contain(piece)
