"""Account, card and telephone numbers, whose spacing says nothing."""

import re
from collections.abc import Iterator

from ..._caching import cached_property
from .text import Sought, Span, is_apart, is_group, squeezed

_SPACING = re.compile(r"[ ()-]")
_ACCOUNT = re.compile(r"\+?[a-z0-9(][a-z0-9 ()-]{6,48}[a-z0-9]")
_WORD = re.compile(r"(^| )[a-z-]+( |$)")
_IBAN = re.compile(r"[a-z]{2}[0-9]{2}[a-z0-9]{11,30}")


def is_account(value: str) -> bool:
    """`kill 1234 5678` is none: its spacing matters."""
    if not _ACCOUNT.fullmatch(value):
        return False
    is_mostly_digits = sum(map(str.isdigit, value)) >= 7 and not _WORD.search(value)
    return is_mostly_digits or is_iban(_SPACING.sub("", value))


def is_iban(bare: str) -> bool:
    """Whether its check digits are right, which also shows where it ends."""
    if not _IBAN.fullmatch(bare):
        return False
    return int("".join(str(int(char, 36)) for char in bare[4:] + bare[:4])) % 97 == 1


class Account(Sought):
    is_distinctive = True

    def __init__(self, value: str) -> None:
        self._bare = _SPACING.sub("", value)
        self.hints = (squeezed(value),)

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile("[ ()-]{0,2}".join(map(re.escape, self._bare)))

    def spans(self, text: str) -> Iterator[Span]:
        for match in self._pattern.finditer(text):
            span = match.span()
            if is_apart(text, *span) and (not is_group(text, *span) or is_iban(self._bare)):
                yield span
