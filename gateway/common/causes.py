"""Reduce a provider's words to what cannot be a quote of the message.

A quote can be escaped, encoded, wrapped or cut in more ways than can be listed, so nothing is looked for. What stays is
the status code, and words from a fixed list of those that errors are made of.
"""

import re
from collections.abc import Iterator
from importlib.resources import files
from itertools import groupby

MASK = "•••"
LONGEST_WORDS = 600
_ERROR_WORDS = frozenset((files(__package__) / "error_words.txt").read_text("utf-8").split())
# An adapter puts one of these in front of whatever it quotes, so only the first counts.
_STATUS = re.compile(
    r"\b(?:HTTP \d{3}|Twilio \d{5}|Vonage \d{1,3}|(?:Twilio|Vonage) reports [a-z]{1,12}, error \d{1,5}"
    r"|[245]\d\d[ -]#?[245]\.\d{1,3}\.\d{1,3}|(?:no reply within|timed out after) [\d.]{1,6} s)\b[:,;]?"
    r"|(?:^|(?<=: ))(?P<bare>[245]\d\d)(?= [A-Za-z])",
    re.ASCII,
)
# The marks that encodings use do not end a piece, so no word is found by chance inside an encoded text.
_PIECE = re.compile(r"""([^\s"{}\[\]<>(),:;]+)"?([,:;]?)""")
_JOINT = re.compile(r"[_./-]|(?<=[a-z])(?=[A-Z])")
_SHORTEST_TELLING = 3  # shorter words also turn up in a text that is spelt in pairs
_SHORTEST_INSIDE = 4  # of a word that counts as a secret's when it is only a part of one of its words


def cause_in(words: str, secret: str = "") -> str:
    """What also occurs in `secret`, where that is still known, goes too."""
    words, secret = words[:LONGEST_WORDS], secret.casefold()
    status = _STATUS.search(words)
    if not status or (status["bare"] and status["bare"] in secret):
        return " ".join(_common_words(words, secret))
    before, after = words[: status.start()], words[status.end() :]
    return " ".join([*_common_words(before, secret), status[0], *_common_words(after, secret)])


def _common_words(text: str, secret: str) -> Iterator[str]:
    secret_words = set(re.findall("[a-z]+", secret))

    def is_harmless(word: str) -> bool:
        word = word.lower()
        is_secret = word in secret if len(word) >= _SHORTEST_INSIDE else word in secret_words
        return word == "a" or (word in _ERROR_WORDS and not is_secret)

    def stays(piece: re.Match[str]) -> bool:
        return all(map(is_harmless, _JOINT.split(_bare(piece))))

    is_masked = False
    for is_kept, run in groupby(_PIECE.finditer(text), stays):
        pieces = list(run)
        if is_kept and any(len(_bare(piece)) >= _SHORTEST_TELLING for piece in pieces):
            yield from (piece[1] + piece[2] for piece in pieces)
            is_masked = False
        elif not is_masked:
            yield MASK
            is_masked = True


def _bare(piece: re.Match[str]) -> str:
    return piece[1].removesuffix(".").strip("'").removesuffix("'s")
