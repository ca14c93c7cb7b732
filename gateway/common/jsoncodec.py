"""JSON in and out, with numbers kept exactly as the caller wrote them."""

import math
from decimal import Decimal
from typing import Self, TypeVar

import msgspec

T = TypeVar("T")


class LongNumber(float):
    """A number with more digits than a float holds, such as 98765432109876.54. It prints as it was written."""

    __slots__ = ("written",)
    written: str

    def __new__(cls, written: str) -> Self:
        number = super().__new__(cls, written)
        number.written = written
        return number

    def __repr__(self) -> str:
        return self.written


def _read_number(written: str) -> float:
    number = float(written)
    if math.isinf(number):
        raise ValueError("Number out of range")
    if len(written) <= 15 or not number or Decimal(repr(number)) == Decimal(written):
        return number
    return LongNumber(written)


def _write_other(value: object) -> msgspec.Raw:
    if isinstance(value, LongNumber):
        return msgspec.Raw(value.written)
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


def decoder(shape: type[T]) -> msgspec.json.Decoder[T]:
    return msgspec.json.Decoder(shape, float_hook=_read_number)


decode = msgspec.json.Decoder(float_hook=_read_number).decode
encode = msgspec.json.Encoder(enc_hook=_write_other).encode
encode_sorted = msgspec.json.Encoder(enc_hook=_write_other, order="sorted").encode
