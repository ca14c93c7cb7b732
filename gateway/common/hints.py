"""What someone may have meant to type."""

import difflib
from collections.abc import Iterable


def nearest(word: str, known: Iterable[str]) -> str | None:
    by_lower_case = {each.lower(): each for each in known}
    close = difflib.get_close_matches(word.strip()[:200].lower(), by_lower_case, n=1, cutoff=0.7)
    return by_lower_case[close[0]] if close else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A suggestion to end a message with, or nothing."""
    return f'; did you mean "{close}"?' if (close := nearest(word, known)) else ""
