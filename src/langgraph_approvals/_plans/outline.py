"""A plan's steps as every front end lays them out: their numbers, columns and totals."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Context, Decimal, InvalidOperation

from .._caching import cached_property
from .._model import plans
from .._model.readable import labels, value_in_sentence
from .._model.request import ApprovalRequest, ApprovalStep, state_of
from .._model.state import RequestState
from .._model.statuses import StepStatus
from .._model.text import call_text, clipped
from .._review.status import STATUS_WORDS

FEW = 6
"""Up to this many steps are shown one by one, and more as a table."""

_MAX_COLUMNS = 5
_MAX_TOTALS = 12
_MAX_DIGITS = 30
_EXACT = Context(prec=3 * _MAX_DIGITS)
_NO_QUANTITY = re.compile(
    r"(?i)(^|\s)(id|no|nr|num|number|code|zip|postcode|phone|year|month|day|version|index|key|"
    r"port|priority|rate|percent|percentage|order|account|invoice|ticket|user|customer|sku)$"
)
"""The labels of numbers that mean nothing once they are added up."""
_UNITS = ("currency", "currency_code", "unit")
_STEP_WORDS: dict[StepStatus, str] = {
    **dict(STATUS_WORDS.items()),
    "refused": "Refused",
    "approved": "Not started",
    "skipped": "Not reached",
}


@dataclass(frozen=True)
class Row:
    """One step.

    Attributes:
        is_left_out: By the decision, or so far by the first of several approvers.
    """

    index: int
    step: ApprovalStep
    is_left_out: bool

    @property
    def number(self) -> int:
        return plans.step_number(self.index)

    @property
    def values(self) -> Mapping[str, object]:
        """The arguments that its tool gets."""
        return self.step.args if self.step.parsed_args is None else self.step.parsed_args

    @property
    def description(self) -> str | None:
        """None if it would only repeat the call."""
        is_own = self.step.description != call_text(self.step.name, self.step.args)
        return self.step.description if is_own else None

    @property
    def label(self) -> str:
        """Where it stands. Empty while it waits with its plan."""
        if self.is_left_out:
            return "Left out"
        return "" if self.step.status == "pending" else _STEP_WORDS[self.step.status]

    @property
    def is_in(self) -> bool:
        """Whether approving the plan approves this step."""
        is_refused_at_once = self.step.status == "refused" and self.step.request_id is None
        return not (self.is_left_out or is_refused_at_once)


@dataclass
class Total:
    """A sum over the steps that have a certain argument, with each one's part by index."""

    label: str
    parts: dict[int, Decimal] = field(default_factory=dict)

    @cached_property
    def places(self) -> int:
        places = max(max(-int(each.as_tuple().exponent), 0) for each in self.parts.values())
        return 2 if places == 1 else places  # 12.5 is mostly money

    def of(self, indexes: Collection[int]) -> str:
        total = Decimal(0)
        for index, part in self.parts.items():
            if index in indexes:
                total = _EXACT.add(total, part)
        return f"{total:,.{self.places}f}"

    def in_smallest_units(self) -> dict[int, str]:
        """For a script, which can add whole numbers exactly."""
        return {i: str(int(part.scaleb(self.places, _EXACT))) for i, part in self.parts.items()}


class Outline:
    """Of a request that has steps.

    Attributes:
        state: None for a request from an interrupt, which has no events.
    """

    def __init__(self, request: ApprovalRequest, state: RequestState | None = None) -> None:
        self.request = request
        self.state = state or (state_of(request) if request.events else None)
        self.is_independent = request.independent
        self.left_out = plans.left_out(self.state) if self.state else []
        left_out = set(self.left_out)
        self.rows = [Row(at, step, at in left_out) for at, step in enumerate(request.steps)]

    @property
    def is_table(self) -> bool:
        return len(self.rows) > FEW

    @property
    def has_started(self) -> bool:
        return bool(self.state and self.state.started)

    @cached_property
    def chosen(self) -> set[int]:
        return {row.index for row in self.rows if row.is_in}

    @cached_property
    def done(self) -> set[int]:
        return {row.index for row in self.rows if row.step.status == "succeeded"}

    @property
    def first_voter(self) -> str | None:
        """Who has fixed which steps are left out, while further approvals are needed."""
        if self.is_independent and self.request.status == "pending" and self.request.votes:
            return self.request.votes[0]
        return None

    @cached_property
    def tool(self) -> str | None:
        """The tool of all steps, if they have the same."""
        names = {row.step.name for row in self.rows}
        return names.pop() if len(names) == 1 else None

    @cached_property
    def columns(self) -> dict[str, str]:
        """By argument, its label. Empty if the steps are too unlike, or too wide, for columns."""
        names = dict.fromkeys(name for row in self.rows for name in row.values)
        return labels(names) if self.tool and len(names) <= _MAX_COLUMNS else {}

    @cached_property
    def totals(self) -> list[Total]:
        """Of each argument that is a quantity. Tools and currencies are kept apart."""
        if not (self.is_table or self.is_independent):
            return []
        label_of = labels({name for row in self.rows for name in row.values})
        totals: dict[tuple[str, str, str], Total] = {}
        spoilt = set()
        for row, name, value in self._arguments():
            if _NO_QUANTITY.search(label_of[name]):
                continue
            if (number := _number(value, name in self._decimals(row))) is None:
                spoilt.add((row.step.name, name))
                continue
            unit = _unit(row)
            of_tool = "" if self.tool else f" of {row.step.name}"
            total = Total(f"{label_of[name]}{of_tool}{unit}")
            totals.setdefault((row.step.name, name, unit), total).parts[row.index] = number
        whole = [total for key, total in totals.items() if key[:2] not in spoilt]
        return whole if len(whole) <= _MAX_TOTALS else []

    def _decimals(self, row: Row) -> list[str]:
        """The arguments that are numbers, though JSON has them as texts."""
        stored = self.state.asked.get("steps") if self.state else None
        return stored[row.index].get("decimals", []) if stored else []

    def _arguments(self) -> Iterator[tuple[Row, str, object]]:
        for row in self.rows:
            yield from ((row, name, each) for name, each in row.values.items() if each is not None)

    def totals_of(self, indexes: Collection[int]) -> str:
        """Such as `Amount: 1,200.00`."""
        return "; ".join(f"{total.label}: {total.of(indexes)}" for total in self.totals)


def _number(value: object, is_decimal: bool) -> Decimal | None:
    if type(value) not in (int, float) and not (is_decimal and isinstance(value, str)):
        return None
    try:
        number = Decimal(str(value)).normalize(_EXACT)
    except (InvalidOperation, ValueError):
        return None
    if not number.is_finite() or number.adjusted() > _MAX_DIGITS:
        return None
    return number if int(number.as_tuple().exponent) >= -_MAX_DIGITS else None


def _unit(row: Row) -> str:
    named = {**row.step.details, **row.values}
    unit = next((named[name] for name in _UNITS if named.get(name)), None)
    return "" if unit is None else f" in {clipped(value_in_sentence(unit), 40)}"
