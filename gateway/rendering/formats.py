"""The filters that follow the recipient's locale and time zone. Babel is imported on first use."""

import datetime as dt
import re
from decimal import ROUND_HALF_UP, Context, Decimal, InvalidOperation, localcontext
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from gateway.rendering.errors import Refusal
from gateway.rendering.locales import fallbacks
from gateway.rendering.run import CALL, RUN, doubt, spend
from gateway.rendering.values import MASK, as_text
from gateway.rendering.wordings import around_counts

if TYPE_CHECKING:
    from babel import Locale

_MAX_DIGITS = 40
_EXACT = Context(prec=3 * _MAX_DIGITS, rounding=ROUND_HALF_UP)
_LEFT_ALONE = (None, "", MASK)
_NAMED_STYLES = ("short", "medium", "long", "full")
_DATE_LETTERS, _TIME_LETTERS = "GyQqMLwWdEec", "abBhHKkmsSzZOvVxX"
_PLURAL_FORMS = frozenset({"zero", "two", "few", "many"})
# Babel has the decimals in daily use, such as none for the forint. In ISO 4217 only these have none.
_UNDIVIDED = "BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF"
_AS_IN_GSM = str.maketrans("\xa0\u202f\u2009\u2212\u2019", "   -'")
_PER_SECOND = {9: 1, 10: 1, 13: 10**3, 16: 10**6, 19: 10**9}  # by the digits of a time since 1970
_DIGITS = re.compile(r"-?(\d+)(?:\.\d+)?", re.ASCII)
_DAY_AS_DIGITS = re.compile(r"(?:18|19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])")


class _IrishZone(ZoneInfo):
    """Babel takes any `dst` for summer time, but Ireland's is negative, and in winter."""

    def dst(self, moment: dt.datetime | None, /) -> dt.timedelta | None:
        return self.utcoffset(moment)


@lru_cache(maxsize=1024)
def _zone(name: str) -> ZoneInfo:
    return _IrishZone(name) if name in ("Europe/Dublin", "Eire") else ZoneInfo(name)


def _for_channel(text: str) -> str:
    """One typographic space or minus would double the price of an SMS."""
    return text.translate(_AS_IN_GSM) if RUN.get().is_sms else text


@lru_cache(maxsize=512)
def _locale(tag: str) -> "Locale":
    """The nearest locale that Babel has data for, else English."""
    from babel import Locale, UnknownLocaleError

    for each in fallbacks(tag)[:-1]:
        try:
            return Locale.parse(each, sep="-")
        except (UnknownLocaleError, ValueError):
            continue
    return Locale("en")


def is_known_language(language: str) -> bool:
    return language == "en" or _locale(language).language != "en"


def usual_code(language: str) -> str:
    """`fr` for `fra` and `fre`: where a language has a two-letter code, that is the one in locales."""
    if len(language) == 2:
        return language
    from babel.core import get_global

    alias: str = get_global("language_aliases").get(language, "").partition("_")[0]
    return alias if len(alias) == 2 else language


def _decimal(written: str, asker: str) -> Decimal:
    try:
        number = Decimal(written)
    except InvalidOperation:
        number = Decimal("NaN")
    if not number.is_finite() or len(written) > 2 * _MAX_DIGITS or abs(number.adjusted()) > _MAX_DIGITS:
        raise Refusal(f'{asker} needs a number, such as 19.9 or "19.90"')
    return number


def money(amount: Any, currency: Any) -> str:
    spend(CALL)
    written, code = as_text(amount), as_text(currency).upper()
    return written if written in _LEFT_ALONE else _for_channel(_money(written, code, RUN.get().locale))


@lru_cache(maxsize=4096)
def _money(written: str, currency: str, tag: str) -> str:
    from babel.numbers import format_currency, get_currency_precision

    if currency not in _locale("en").currencies:
        raise Refusal('money needs the three-letter code of a currency, as in money("EUR")')
    with localcontext(_EXACT):
        usual = get_currency_precision(currency)
        most = usual or (0 if currency in _UNDIVIDED else 3 if currency == "IQD" else 2)
        amount = _decimal(written, "money").quantize(Decimal(1).scaleb(-most)) + 0  # the sum is never -0
        fits = amount == round(amount, usual)
        return format_currency(amount, currency, None, _locale(tag), currency_digits=fits, decimal_quantization=fits)


def number(value: Any, decimals: int | None = None) -> str:
    spend(CALL)
    if decimals is not None and decimals not in range(21):
        raise Refusal("number takes 0 to 20 decimals, as in number(2)")
    written = as_text(value)
    if type(value) is float and abs(value) < 1e14 and float(short := f"{value:.14g}") == float(f"{value:.15g}"):
        written = short  # the rest, as in 0.1 + 0.2, is noise
    return written if written in _LEFT_ALONE else _for_channel(_number(written, decimals, RUN.get().locale))


@lru_cache(maxsize=4096)
def _number(written: str, decimals: int | None, tag: str) -> str:
    from babel.numbers import format_decimal

    locale, value = _locale(tag), _decimal(written, "number")
    with localcontext(_EXACT):
        if decimals is None:
            return format_decimal(value, None, locale, decimal_quantization=False)
        whole = locale.decimal_formats[None].pattern.partition(".")[0]
        return format_decimal(value, f"{whole}.{'0' * decimals}".rstrip("."), locale)


def _moment(value: Any, asker: str) -> dt.date | dt.time:
    """A value with an offset moves to the recipient's zone. One without is already local, and stays as it is."""
    zone, written = _zone(RUN.get().timezone), as_text(value).strip().upper()
    try:
        if digits := _DIGITS.fullmatch(written):
            if per_second := _PER_SECOND.get(len(digits[1])):
                return dt.datetime.fromtimestamp(float(written) / per_second, zone)
            # As a number, 20300131 would be a moment in 1970; and ISO's reader makes a day of any eight digits.
            if isinstance(value, str) != bool(_DAY_AS_DIGITS.fullmatch(written)):
                doubt(_unreadable(asker))
        if isinstance(value, int | float) and not isinstance(value, bool):
            return dt.datetime.fromtimestamp(value, zone)
        if written[2:3] == ":":
            return dt.time.fromisoformat(written)
        if len(written) <= len("2030-01-01"):
            return dt.date.fromisoformat(written)
        moment = dt.datetime.fromisoformat(written)
        return moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)
    except (ValueError, OverflowError, OSError):
        raise _unreadable(asker) from None


def _unreadable(asker: str) -> Refusal:
    return Refusal(f'{asker} needs a value such as "2030-01-31" or "2030-01-31T09:30:00Z"')


def _style(style: str, letters: str) -> str:
    spend(CALL * (2 + len(style) // 8))
    return _checked_style(style, letters)


@lru_cache(maxsize=256)
def _checked_style(style: str, letters: str) -> str:
    used = set() if style in _NAMED_STYLES else set(re.findall("[A-Za-z%]", re.sub("'[^']*'", "", style)))
    # In these patterns D is the day of the year and Y the year of the week: "DD.MM.YYYY" would give 60.03.2030.
    if used - set(letters) - ({"Y"} if "w" in used else set()):
        example = " or ".join(f'"{each}"' for mark, each in (("d", "dd.MM.y"), ("H", "HH:mm")) if mark in letters)
        raise Refusal(f'write the format as "short", "medium", "long", "full" or a pattern such as {example}')
    # Babel knows only the long form of O, and prints "None" for the short one.
    return re.sub("('[^']*')|O+", lambda found: found[1] or "OOOO", style) if "O" in used else style


def date(value: Any, format: str = "medium") -> str:
    from babel.dates import format_date

    if value in _LEFT_ALONE:
        return as_text(value)
    moment = _moment(value, "date")
    if isinstance(moment, dt.time):
        raise Refusal("date was given a time of day with no date")
    return _for_channel(format_date(moment, _style(format, _DATE_LETTERS), _locale(RUN.get().locale)))


def time(value: Any, format: str = "short") -> str:
    from babel.dates import format_time

    if value in _LEFT_ALONE:
        return as_text(value)
    moment = _moment(value, "time")
    if isinstance(moment, dt.time):  # the zone's offset and name are those of the day of sending
        zone = _zone(RUN.get().timezone)
        day = dt.datetime.fromtimestamp(RUN.get().created, zone)
        moment = (
            dt.datetime.combine(day, moment).astimezone(zone)
            if moment.tzinfo
            else dt.datetime.combine(day, moment, zone)
        )
    if not isinstance(moment, dt.datetime):
        raise Refusal("time was given a date with no time of day")
    return _for_channel(format_time(moment, _style(format, _TIME_LETTERS), locale=_locale(RUN.get().locale)))


def datetime(value: Any, format: str | None = None) -> str:
    from babel.dates import format_datetime, get_datetime_format

    if value in _LEFT_ALONE:
        return as_text(value)
    moment, locale = _moment(value, "datetime"), _locale(RUN.get().locale)
    if not isinstance(moment, dt.datetime):
        return date(value, format or "medium")
    if format:
        return _for_channel(format_datetime(moment, _style(format, _DATE_LETTERS + _TIME_LETTERS), locale=locale))
    # People read a time without its seconds, which no named style pairs with a medium date.
    return _for_channel(str(get_datetime_format("medium", locale)).replace("'", "")).format(time(value), date(value))


def plural(count: Any, one: Any = None, other: Any = None, **forms: Any) -> str:
    """The wording for a count, by the rules of the text's language. `#` in it stands for the count."""
    spend(CALL)
    if other is None or not _PLURAL_FORMS.issuperset(forms):
        raise Refusal('write plural("# item", "# items"), or name the forms: zero, one, two, few, many and other')
    run, amount = RUN.get(), _decimal(as_text(count), "plural")
    if amount == amount.to_integral_value():
        amount = amount.to_integral_value()
    if not amount and "zero" in forms:
        form = "zero"
    else:
        # Two bare forms in a text of no stated language are English's, whoever reads them.
        form = _locale(run.language or (run.locale if forms.keys() - {"zero"} else "en")).plural_form(amount)
    words = around_counts(one if form == "one" and one is not None else forms.get(form, other))
    spend((len(words) - 1) * CALL)
    return number(count).join(words) if words[1:] else words[0]
