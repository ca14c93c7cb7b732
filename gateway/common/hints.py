"""What someone may have meant to type."""

import difflib
from collections.abc import Iterable


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A suggestion to end a message with, or nothing."""
    by_lower_case = {each.lower(): each for each in known}
    close = difflib.get_close_matches(word.strip().lower(), by_lower_case, n=1, cutoff=0.7)
    return f'; did you mean "{by_lower_case[close[0]]}"?' if close else ""
