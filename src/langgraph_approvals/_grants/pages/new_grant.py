"""The page that simulates a grant, says what it leaves open, and gives it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from fastapi import APIRouter
from pydantic import ValidationError
from starlette.responses import Response

from ... import _clock
from ..._caching import cached_property
from ..._model.errors import NotAllowed
from ..._model.event_types import Requested
from ..._model.tenants import EVERY_TENANT, tenant_name, typed_tenant
from ..._model.values import digest
from ..._review.field_schema import FieldSchema
from ..._review.input import Unreadable
from ...inbox import GrantNotFound, InboxGrant
from ...server._pages.page import CurrentPage, Page, Posted, html, texts
from ...server._problems import Problem
from ..cautions import Caution, left_open
from ..model.call_values import ASSESSOR, RISK, likeliest_amount, values_of
from ..model.conditions import in_full, limit
from ..model.grant import Grant
from ..proposals import calls_like
from ..service.grants import Grants
from ..service.simulations import MAX_POINTS, SUGGESTED_FROM, Simulations
from ..service.targets import Target
from ..simulation.tolerance import read_tolerance
from . import form as grant_form
from .form import DEFAULTS, GrantForm, budget_texts, check_texts, condition_texts
from .plot import plot

router = APIRouter()
_MAX_OTHERS = 3


@router.get("/new")
def new(page: CurrentPage) -> Response:
    """For a tool, a request, an earlier grant or a suggestion. No link brings terms of its own."""
    if page.query.get("like"):
        start, terms = _like_a_request(page)
    elif page.query.get("earlier"):
        start, terms = _like_a_grant(page)
    elif page.query.get("tool", "").strip():
        start, terms = _for_a_tool(page)
    else:
        return page.redirect("/grants")
    try:
        return _NewGrant(page, {**DEFAULTS, **start}, terms).show()
    except Unreadable as error:
        raise Problem(422, str(error)) from None


def _like_a_request(page: Page) -> tuple[dict[str, str], Grant]:
    detail = page.service.requests.detail(page.query["like"])
    request = detail.request.state
    asked = request.asked
    schema = FieldSchema.whole(asked.get("args_schema"))
    terms = None if detail.request.is_pruned else calls_like(values_of(asked), schema)
    if terms is None:
        raise Problem(422, "No grant can name this call's arguments. Start on the Grants page.")
    start = {
        "tool": request.name,
        "graph": detail.request.graph,
        "tenant": request.tenant or "",
        "like": request.id,
    }
    if used_up := _used_up_by(page, asked):
        start |= budget_texts(used_up.grant)
    return start, terms


def _like_a_grant(page: Page) -> tuple[dict[str, str], Grant]:
    given = Grants.of(page.service).get(page.query["earlier"])
    start = {
        "tool": given.tool,
        "graph": given.graph or "",
        "tenant": given.tenant or "",
        "earlier": given.id,
    }
    return start | budget_texts(given.grant) | check_texts(given.grant), given.grant


def _for_a_tool(page: Page) -> tuple[dict[str, str], Grant]:
    tool = page.query["tool"].strip()
    tenant = None if page.only.tenant == EVERY_TENANT else page.only.tenant
    start = {"tool": tool, "tenant": tenant or ""}
    if not page.query.get("suggested"):
        return start, Grant()
    try:
        tolerance = read_tolerance(page.query.get("tolerance", ""))
    except Unreadable as error:
        raise Problem(422, str(error)) from None
    for each in Simulations.of(page.service).recent_suggestions(SUGGESTED_FROM, tolerance):
        if each.tool == tool and each.tenant == tenant:
            return start | budget_texts(each.grant) | {"suggested": f"for {tenant}"}, each.grant
    raise Problem(409, "People's latest decisions no longer speak for this suggestion.")


def _used_up_by(page: Page, asked: Requested) -> InboxGrant | None:
    """The inbox's grant that had no budget left for the request."""
    with suppress(GrantNotFound):
        if id := asked.get("over_budget"):
            return Grants.of(page.service).get(id)
    return None


@router.post("/new")
def simulate_or_give(page: CurrentPage, posted: Posted) -> Response:
    new_grant = _NewGrant(page, texts(posted))
    if posted.get("step") == "give":
        return new_grant.give()
    return new_grant.show(422 if new_grant.form.errors else 200)


@router.post("/simulation")
def simulation(page: CurrentPage, posted: Posted) -> Response:
    """The parts of the form's page that its script replaces."""
    values = _NewGrant(page, texts(posted)).changing_values()
    return html(page.request, "grant_changes", label_of=page.label_of, **values)


@dataclass(frozen=True)
class _Told:
    """What stands above the button that gives the grant."""

    left_open: str
    cautions: list[Caution]

    @property
    def mark(self) -> str:
        """The form sends it back, which shows that these were the words on the screen."""
        return digest([self.left_open, *(each.text for each in self.cautions)])

    @property
    def has_slips(self) -> bool:
        return any(each.is_likely_slip for each in self.cautions)


class _NewGrant:
    """A grant that has not been given, and what it would have done."""

    def __init__(self, page: Page, typed: Mapping[str, str], start: Grant | None = None) -> None:
        self.page = page
        if not (tool := typed.get("tool", "").strip()):
            raise Problem(422, "The form names no tool. Start again from the Grants page.")
        tenant = typed_tenant(typed.get("tenant", "")) or self._default_tenant()
        tenant_error = _tenant_error(tenant)
        self.like = [
            each.state.asked
            for each in page.service.requests.among([typed.get("like", "")])
            if each.state.name == tool and "args" in each.state.asked
        ]
        self.target = Target.of(
            page.service,
            tool,
            graph=typed.get("graph", "").strip() or None,
            tenant=tenant if tenant and not tenant_error else None,
            like=self.like,
        )
        conditions = condition_texts(start, self.target.outline) if start else {}
        self.form = GrantForm({**typed, **conditions, "tenant": tenant}, self.target.outline)
        if tenant_error:
            self.form.errors["tenant"] = tenant_error
            self.form.grant = None
        self._tie_to_assessor()

    def _tie_to_assessor(self) -> None:
        form = self.form
        try:
            form.grant = form.grant and self.target.tied(form.grant)
        except ValidationError as error:
            rows = (row for row in form.rows if form.text(f"path-{row}") in (RISK, ASSESSOR))
            why = error.errors()[0]["msg"].replace("`", "")
            form.errors[f"value-{next(rows, 0)}"] = f"{why}."
            form.grant = None

    def _default_tenant(self) -> str:
        own = [*self.page.reviewer.tenants]
        return own[0] if own and EVERY_TENANT not in own else ""

    @cached_property
    def told(self) -> _Told | None:
        if (grant := self.form.grant) is None:
            return None
        outline = self.target.outline
        cautions = self.target.cautions(grant, outline.label)
        return _Told(left_open(grant, outline, outline.label), cautions)

    def give(self) -> Response:
        form = self.form
        target = self.target
        grants = Grants.of(self.page.service)
        if form.grant is None or self.told is None:
            return self.show(422, "No grant was given. Correct what is marked.")
        try:
            grants.require_tenant(target.tenant)
            if why := self._why_not_yet(self.told):
                return self.show(422, f"No grant was given yet. {why}")
            # A form that is sent twice must not double the budget.
            given, is_new = grants.give_once(
                target.tool, form.grant, graph=target.graph, tenant=target.tenant
            )
        except NotAllowed as error:
            return self.show(403, str(error))
        came_from = {name: form.text(name) for name in ("like", "earlier")}
        return self.page.redirect(f"/grants/{given.id}", same=int(not is_new), **came_from)

    def _why_not_yet(self, told: _Told) -> str | None:
        if told.has_slips and self.form.text("meant") != told.mark:
            return "Correct what is pointed out above the button, or say that you mean it."
        if self.form.text("told") != told.mark:
            return "Read what it now leaves open, above the button, and then press that again."
        return None

    def changing_values(self) -> dict[str, object]:
        """Those that follow from what is typed."""
        form = self.form
        target = self.target
        made: dict[str, object] = {"form": form, "told": self.told, "found": None, "plot": None}
        if (grant := form.grant) is None:
            return made
        path = self._plotted(grant)
        found, points = Simulations.of(self.page.service).preview(
            target.tool,
            grant,
            since=_clock.now() - form.lookback if form.lookback else None,
            graph=target.graph,
            tenant=target.tenant,
            plotted=path,
        )
        if path and points:
            ends = [in_full(grant.where.get(path, {})).get(end) for end in ("min", "max")]
            least, most = (None if each is None else limit(each) for each in ends)
            with suppress(ArithmeticError):  # numbers that no axis can show
                made["plot"] = plot(points, least, most)
        plotted = path and target.outline.label(path)
        made["others"] = target.others()[-_MAX_OTHERS:]
        return made | {"found": found, "plotted": plotted, "most_points": MAX_POINTS}

    def _plotted(self, grant: Grant) -> str | None:
        bounded = [path for path, each in grant.where.items() if {"min", "max"} & {*each}]
        if RISK in bounded:
            return RISK
        first = likeliest_amount(bounded) or next(iter(bounded), None)
        totalled = next(iter(grant.max_total), None)
        return first or totalled or likeliest_amount(self.target.outline.numbers)

    def show(self, status: int = 200, alert: str | None = None) -> Response:
        page = self.page
        outline = self.target.outline
        names = page.service.requests.names
        own = page.reviewer.tenants
        return page.render(
            "grant_form",
            status,
            alert=alert,
            used_up=_used_up_by(page, self.like[0]) if self.like else None,
            paths={path: outline.label(path) for path in outline.paths},
            numbers=outline.numbers,
            amount=likeliest_amount(outline.numbers) or "",
            graphs=names("graph"),
            tenants=names("tenant") if EVERY_TENANT in own else [*own],
            sees_all_tenants=EVERY_TENANT in own,
            most_rows=grant_form.MAX_ROWS,
            tests=grant_form.TESTS,
            lookbacks={**grant_form.LOOKBACKS, "": "All time"},
            **self.changing_values(),
        )


def _tenant_error(tenant: str) -> str | None:
    if tenant == EVERY_TENANT:
        return "A grant is for one tenant, so give one for each. Empty means calls that have none."
    try:
        if tenant:
            tenant_name(tenant)
    except ValueError as error:
        return str(error)
    return None
