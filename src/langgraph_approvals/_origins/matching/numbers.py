"""The usual ways to write a number: `1200.5`, `1,200.50`, `1.200,50 €`, `1 200`, `twelve`."""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal

from ..._caching import cached_property
from .text import Sought, Span, is_apart, is_group, is_whole

_PLAIN = re.compile(r"-?[0-9]{1,40}(\.[0-9]{1,40})?")
_DIGITS = re.compile(r"[0-9](?:[0-9]|[.,'][0-9]|(?<![0-9]{4})(?<![.,][0-9]{2}) [0-9]{3}(?![0-9]))*")
_FORMS = (
    (re.compile(r"(0|[1-9][0-9]*)(?:\.([0-9]+))?"), ""),
    (re.compile(r"([1-9][0-9]{0,2}(?:,[0-9]{2,3})*,[0-9]{3})(?:\.([0-9]+))?"), ","),
    (re.compile(r"([1-9][0-9]{0,2}(?:\.[0-9]{3})+)(?:,([0-9]+))?"), "."),
    (re.compile(r"([1-9][0-9]{0,2}(?: [0-9]{3})+)(?:[.,]([0-9]+))?"), " "),
    (re.compile(r"([1-9][0-9]{0,2}(?:'[0-9]{3})+)(?:[.,]([0-9]+))?"), "'"),
    (re.compile(r"(0|[1-9][0-9]*),([0-9]+)"), ""),
)
"""The whole part, the fraction, and what separates thousands. The first form that fits counts."""
_THOUSANDS = re.compile(r",[0-9]{3}(?![0-9])")
_LONG_ITEMS = re.compile(r"[0-9]{4,},[0-9]{4,}")
_ONE_DOT = re.compile(r"[1-9][0-9]{0,2}\.[0-9]{3}")
_EURO_BEFORE = re.compile(r"(€|\beur) ?\Z")
_EURO_AFTER = re.compile(r" ?(€|eur(os?)?\b)")
_CURRENCIES = "eur|usd|gbp|chf|cad|aud|jpy|inr"
_BEFORE = re.compile(rf"(?:(?<![\w-])(-))?(?:[$€£¥₹]|\b(?:{_CURRENCIES}))?(-)?\Z")
_UNIT = re.compile(rf"({_CURRENCIES}|euros?|kg|g|lbs?|km|cm|mm|[kmgt]b|ml|min|x)\b")
_IS_TAIL = re.compile(r"(\.|[0-9]:)\Z")
_SCALE = re.compile(r" (hundred|thousand|million|billion|k|mio|mn|bn|lakh|crore)\b")
_LONGEST = 200

_ONES = [
    "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten",
    "eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen",
    "nineteen",
]  # fmt: skip
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_ANY_WORD = "|".join([*_ONES, *_TENS])
_WORD_BEFORE = re.compile(rf"\b({'|'.join(_TENS)}|(hundred|thousand|million)( and)?) \Z")
_WORD_AFTER = re.compile(rf" ({_ANY_WORD}|hundred|thousand|million|billion)\b")


def number_of(value: str | float) -> Decimal | None:
    """None for what is no number of an everyday size. That is looked for as a text."""
    text = format(Decimal(repr(value)), "f") if isinstance(value, float) else str(value).strip()
    return Decimal(text) if _PLAIN.fullmatch(text) else None


class Number(Sought):
    def __init__(self, number: Decimal, digits_in: Callable[[str], dict[str, list[int]]]) -> None:
        self._digits_in = digits_in
        self._number = number
        self._size = number.copy_abs()
        self._whole, _, fraction = format(self._size, "f").partition(".")
        digits = self._whole + fraction.rstrip("0")
        self.hints = (digits.encode(), *(w.replace(" ", "").encode() for w in self._spelled[:1]))
        self.is_distinctive = len(digits) >= 8

    @cached_property
    def _spelled(self) -> list[str]:
        """In English, up to 99."""
        if not 0 <= self._number < 100 or self._number != int(self._number):
            return []
        tens, ones = divmod(int(self._number), 10)
        if tens < 2:
            return [_ONES[int(self._number)]]
        first = _TENS[tens - 2]
        return [f"{first} {_ONES[ones]}", f"{first}-{_ONES[ones]}"] if ones else [first]

    def spans(self, text: str) -> Iterator[Span]:
        yield from self._in_digits(text)
        for words in self._spelled:
            yield from _in_words(words, text)

    def may_be_in(self, text: str) -> bool:
        """A result may put it beside a euro sign, or leave its own sign out."""
        places = (span for digits in self._like_it(text) for span in self._places(digits, text))
        return super().may_be_in(text) or any(_stands_alone(text, *span) for span in places)

    def _in_digits(self, text: str) -> Iterator[Span]:
        for digits in self._like_it(text):
            for start, end in self._places(digits, text):
                is_meant = _read(digits, _is_in_euros(text, start, end)) == self._size
                has_its_sign = _is_negative(text, start) == (self._number < 0)
                if is_meant and has_its_sign and _stands_alone(text, start, end):
                    yield start, end

    def _like_it(self, text: str) -> Iterator[str]:
        """The text's runs of digits of which it is one reading, but for its sign."""
        last = self._whole[-3:]  # no way of grouping digits parts these
        for digits in [each for each in self._digits_in(text) if last in each]:
            if _read(digits) == self._size or _read(digits, in_euros=True) == self._size:
                yield digits

    def _places(self, digits: str, text: str) -> Iterator[Span]:
        return ((start, start + len(digits)) for start in self._digits_in(text)[digits])


def _sign_and_currency(text: str, start: int) -> re.Match[str]:
    before = _BEFORE.search(text, max(start - 5, 0), start)
    assert before
    return before


def _is_negative(text: str, start: int) -> bool:
    return any(_sign_and_currency(text, start).groups())


def _stands_alone(text: str, start: int, end: int) -> bool:
    """As no part of a code, a time, a date or a larger number."""
    if _SCALE.match(text, end) or _IS_TAIL.search(text, max(start - 2, 0), start):
        return False
    unit = _UNIT.match(text, end)
    whole = _sign_and_currency(text, start).start(), unit.end() if unit else end
    return is_apart(text, *whole) and not is_group(text, start, end)


def digits_in(text: str) -> dict[str, list[int]]:
    """Each run of digits with the separators inside it, and where it starts."""
    found: dict[str, list[int]] = {}
    for match in _DIGITS.finditer(text):
        digits, start = match[0], match.start()
        for item in digits.split(",") if "," in digits and _is_list(match) else (digits,):
            found.setdefault(item, []).append(start)
            start += len(item) + 1
    return found


def _is_list(run: re.Match[str]) -> bool:
    """Such as `[100,200]`, or `7,49.90` in a row of a CSV file. No comma there parts thousands."""
    text, (start, end) = run.string, run.span()
    if text[start - 1 : start] == "[" and text.startswith("]", end):
        return True
    if _THOUSANDS.search(run[0]):
        return False
    return _read(run[0]) is None or bool(_LONG_ITEMS.fullmatch(run[0]))


def _read(digits: str, in_euros: bool = False) -> Decimal | None:
    if in_euros and _ONE_DOT.fullmatch(digits):
        return Decimal(digits.replace(".", ""))
    for form, separator in _FORMS if len(digits) <= _LONGEST else ():
        if match := form.fullmatch(digits):
            return Decimal(f"{match[1].replace(separator, '')}.{match[2] or 0}")
    return None


def _is_in_euros(text: str, start: int, end: int) -> bool:
    """Only that tells `1.200` for twelve hundred from one and a fifth."""
    return bool(_EURO_AFTER.match(text, end) or _EURO_BEFORE.search(text, max(start - 4, 0), start))


def _in_words(words: str, text: str) -> Iterator[Span]:
    start = text.find(words)
    while start >= 0:
        end = start + len(words)
        goes_on = _WORD_AFTER.match(text, end) or _WORD_BEFORE.search(
            text, max(start - 14, 0), start
        )
        if is_whole(text, start, end) and not goes_on:
            yield start, end
        start = text.find(words, end)
