"""A rendering splits into its shape (the author's markup) and the values that go into it.

Markdown, MJML, CSS inlining and the text version work on the shape alone, with a token for each value. So no
value can become markup, and their result is kept for the next message that takes the same branches and loops.
"""

import re
from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")

# Letters and digits only, which every converter passes through unchanged.
TOKEN = re.compile(r"zq7v(\d+)v7qz")
Slot = Callable[[Sequence[str]], str]


def token(index: int) -> str:
    return f"zq7v{index}v7qz"


def with_tokens(shape: Sequence[str]) -> str:
    return "".join(part + token(index) for index, part in enumerate(shape[:-1])) + shape[-1]


class Form:
    """Text with tokens in it, ready to fill."""

    def __init__(self, text: str) -> None:
        self._parts = TOKEN.split(text)
        self._order = [int(index) for index in self._parts[1::2]]

    def fill(self, values: Sequence[str]) -> str:
        parts = self._parts.copy()
        parts[1::2] = [values[index] for index in self._order]
        return "".join(parts)


class Slots:
    """Values made from other values, such as a checked link. Their tokens follow those of the printed ones."""

    def __init__(self, printed: int) -> None:
        self._printed = printed
        self.makers: list[Slot] = []

    def add(self, maker: Slot) -> str:
        self.makers.append(maker)
        return token(self._printed + len(self.makers) - 1)


class ShapeCache(Generic[T]):
    """Starts afresh once the sizes of its entries add up to `capacity`."""

    def __init__(self, capacity: int = 16_000_000) -> None:
        self._capacity, self._size = capacity, 0
        self._entries: dict[Hashable, T] = {}
        self.get = self._entries.get

    def put(self, key: Hashable, size: int, entry: T) -> None:
        if self._size + size > self._capacity:
            self._entries.clear()
            self._size = 0
        self._size += size
        self._entries[key] = entry
