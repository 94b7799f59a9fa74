"""One request, for a person. Nothing that a decision rests on is cut short."""

from collections.abc import Mapping

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table

from .. import _clock
from .._model.permissions import permissions
from .._model.request import ApprovalEvent, ApprovalRequest, state_of
from .._model.text import clipped, shown
from .._model.values import same
from .form import Form
from .output import cell, moment, span, table

_STYLES = {
    "pending": "yellow", "succeeded": "green", "approved": "green", "failed": "red",
    "unknown": "red", "stuck": "red",
}  # fmt: skip
_WORDS = ("problem", "message", "reason", "error", "summary", "note")


def short(request_id: str) -> str:
    return request_id[:10]


def status_style(status: str) -> str:
    return _STYLES.get(status, "")


def needs(request: ApprovalRequest) -> str:
    """Who has yet to decide, or nothing where anybody may, alone."""
    may = permissions(state_of(request), _clock.now())
    count = f"{len(request.votes)}/{may.quorum}" if may.quorum > 1 else ""
    return " ".join(filter(None, [count, " or ".join(may.needed_roles)]))


def card(request: ApprovalRequest) -> RenderableType:
    now, deadline = _clock.now(), request.expires_at
    waits = request.status == "pending"
    left = f"in {span(deadline - now)}" if deadline and deadline >= now else "passed"
    data = Form.for_data(request)
    facts = {
        # In a column, so that however it folds, it cannot pass for the lines around it.
        "request": request.description,
        "status": request.status,
        "tool": request.name,
        "graph": request.graph,
        "thread": request.thread_id,
        "asked": f"{moment(request.created_at)} ({span(now - request.created_at)} ago)",
        "asked by": request.requested_by,
        "deadline": deadline and waits and f"{moment(deadline)} ({left})",
        "needs": waits and needs(request),
        "approved by": ", ".join(request.votes),
        "replaces": request.replaces,
        "takes": waits and ", ".join(request.allowed_decisions),
        "editable": waits and "edit" in request.allowed_decisions and ", ".join(request.editable),
        "data": waits and ", ".join(f"{name} ({data.hint(name)})" for name in data.schema.names),
    }
    parsed = {
        name: value
        for name, value in (request.parsed_args or {}).items()
        if not same(value, request.args.get(name))
    }
    edits = [e.data["args"] for e in request.events if e.type == "checked" and "args" in e.data]
    parts: list[RenderableType] = [cell(f"Request {request.id}", "bold")]
    parts.append(_grid({name: str(text) for name, text in facts.items() if text}))
    for title, values in (
        ("Arguments, from the model", request.args),
        ("As the tool reads them", parsed),
        ("Arguments, as edited", edits[-1] if edits else {}),
        ("Details, from the application", request.details),
    ):
        if values:
            parts += ["", cell(title, "bold"), _grid({k: shown(v) for k, v in values.items()})]
    if request.problem:
        parts += ["", cell("Problem", "bold red"), Padding(cell(request.problem), (0, 0, 0, 2))]
    return Group(*parts)


def _grid(rows: Mapping[str, str]) -> RenderableType:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", overflow="fold", max_width=30)
    grid.add_column(overflow="fold")
    for name, text in rows.items():
        grid.add_row(cell(name), cell(text))
    return Padding(grid, (0, 0, 0, 2), expand=False)


def record(request: ApprovalRequest) -> Table:
    rows = [(moment(e.at), e.type, e.by or "", _gist(e)) for e in request.events]
    return table(["When", "Event", "By", "What"], rows, whole=2)


def _gist(event: ApprovalEvent) -> str:
    data = {**event.data, **event.data.get("decision", {})}
    how = "by the tool's own check" if event.type == "settled" else "automatically"
    words = [data.get("type"), how if data.get("automatic") else None]
    if "happened" in data:
        words.append("it happened" if data["happened"] else "it did not happen")
    if "edited_action" in data:
        words.append(clipped(shown(data["edited_action"]["args"]), 1_000))
    if "data" in data:
        words.append(f"data {clipped(shown(data['data']), 1_000)}")
    if "replaced_by" in data:
        words.append(f"replaced by {short(data['replaced_by'])}")
    return ": ".join(filter(None, [*words, *(data.get(name) for name in _WORDS)]))
