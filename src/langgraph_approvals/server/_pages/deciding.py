"""One request: its page, and the forms that decide, edit, settle or retry it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fastapi import APIRouter
from pydantic import ValidationError
from starlette.responses import Response

from ..._model.decisions import parse_decision
from ..._model.edits import BadEdit
from ..._model.errors import AlreadyDecided, ApprovalError, RequestExpired
from ..._model.voting import recorded
from ...inbox import InboxUnavailable, RequestNotFound, _acting
from ...inbox._deciding import misfits
from ...inbox._store import queries, reading
from .._problems import Problem, problem_for
from . import forms, lookups
from .page import PAGE_SIZE, Page, Posted, Visit, texts
from .story import Story, changes

router = APIRouter(prefix="/requests/{request_id}")
_Misfit = tuple[Sequence[str | int], str]
_NOTHING_SENT = "Nothing was sent. Correct what is marked."


class Desk:
    """A request in front of a reviewer, with its forms and whatever was typed into them."""

    def __init__(self, page: Page, request_id: str, form: Mapping[str, str] | None = None) -> None:
        self.page, self.id, self.form = page, request_id, form or {}
        self._load()
        self.arguments = forms.edit_fields(self.state.asked, self.story.returned_edit)
        self.data = forms.data_fields(self.state.asked)
        self.message = forms.lines(self.form.get("message", ""))

    def _load(self) -> None:
        with self.page.connect() as connection:
            self.cursor = queries.cursor(connection)
            self.call = reading.call_of(connection, self.id)
            self.stuck = lookups.stuck(connection, self.id)
        self.state = self.call.request(self.id)
        self.story = self.page.story(self.call.public(self.id))

    def show(self, template: str = "request", status: int = 200, **values: Any) -> Response:
        newest = self.call.state.requests[-1]
        shared = {
            "story": self.story,
            "r": self.story.request,
            "arguments": self.arguments,
            "data": self.data,
            "message": self.message,
            "tried": self.form.get("type"),
            "stuck": self.stuck,
            "newer": newest.id if newest.id != self.id else None,
            "pruned": self.call.pruned,
            "cursor": self.cursor,
            "alert": None,
        }
        return self.page.render(template, status, **(shared | values))

    def with_data(self, decision: dict[str, Any]) -> dict[str, Any]:
        data = forms.read(self.data, self.form)
        return {**decision, "data": data} if data else decision

    @property
    def has_errors(self) -> bool:
        return any(field.error for field in (*self.arguments, *self.data))

    def misfit(self, template: str, problems: Iterable[_Misfit] = ()) -> Response:
        """The form again, with each problem beside its field."""
        places: dict[tuple[str | int, ...], forms.Field] = {
            **{("edited_action", "args", field.name): field for field in self.arguments},
            **{("data", field.name): field for field in self.data},
        }
        others = []
        for path, message in problems:
            depth = 2 if path and path[0] == "data" else 3
            within = ".".join(map(str, path[depth:]))
            if field := places.get(tuple(path[:depth])):
                field.error = field.error or (f"{within}: {message}" if within else message)
            else:
                others.append(message)
        alert = f"Nothing was sent: {'; '.join(others)}." if others else _NOTHING_SENT
        return self.show(template, 422, alert=alert)

    def failed(self, error: ApprovalError | ValidationError, template: str = "request") -> Response:
        if isinstance(error, InboxUnavailable | RequestNotFound):
            raise error
        problem = problem_for(error)
        if isinstance(error, ValidationError):
            return self.misfit(
                template, [(e["loc"], e["message"]) for e in problem.extra["errors"]]
            )
        self._load()
        return self.show("request", problem.status_code, alert=why_not(self.story, error))

    def decide(self, decision: dict[str, Any], template: str = "request") -> Response:
        try:
            _acting.decide(self.page.inbox._store, self.page.reviewer, self.id, decision)
        except (ApprovalError, ValidationError) as error:
            return self.failed(error, template)
        return onward(self.page, self.id, done=self.id)


def why_not(story: Story, error: ApprovalError) -> str:
    """Why a decision did not count, given the request as it now stands."""
    if isinstance(error, RequestExpired):
        return "The deadline passed before your decision arrived. The effect did not run."
    if not isinstance(error, AlreadyDecided):
        return problem_for(error).detail
    first = (story.last("settled") if error.decision == "settle" else None) or story.decided
    if first is None or not first.by:
        return f"This request no longer waits: {story.status_words}. Your decision changed nothing."
    who = "You" if story.is_me(first.by) else first.by
    return f"{who} decided first: {story.title(first).lower()}. Your decision changed nothing."


def onward(page: Page, request_id: str, done: str | None = None) -> Response:
    """To the next request that waits for this reviewer, going round once, or else to the queue."""
    with page.connect() as connection:
        for after in (request_id, None):
            for story in page.queue(connection, PAGE_SIZE, after):
                if story.waits_for_me and story.request.id != request_id:
                    return page.redirect(f"/requests/{story.request.id}", done=done)
    return page.redirect("/", done=done)


@router.get("")
def request_page(page: Visit, request_id: str) -> Response:
    return Desk(page, request_id).show()


@router.get("/next")
def skip(page: Visit, request_id: str) -> Response:
    return onward(page, request_id)


@router.post("/decide")
def decide(page: Visit, request_id: str, posted: Posted) -> Response:
    desk = Desk(page, request_id, texts(posted))
    kind, message = desk.form.get("type"), desk.message
    if kind == "approve":
        decision = desk.with_data({"type": kind})
        if desk.has_errors and desk.story.is_open:
            return desk.misfit("request")
        return desk.decide(decision)
    if kind not in ("reject", "respond"):
        raise Problem(422, "Choose approve, reject or respond. Nothing was changed.")
    if kind == "respond" and not message.strip():
        return desk.misfit("request", [((), "write the answer that the agent is to get")])
    return desk.decide({"type": kind, "message": message if message.strip() else None})


@router.get("/edit")
def edit_page(page: Visit, request_id: str) -> Response:
    desk = Desk(page, request_id)
    return desk.show("edit") if desk.story.can("edit") else page.redirect(f"/requests/{desk.id}")


@router.post("/edit")
def edit(page: Visit, request_id: str, posted: Posted) -> Response:
    """Show the change first. The form on that page holds the same text, and says `send`."""
    desk = Desk(page, request_id, texts(posted))
    request, step = desk.story.request, desk.form.get("step")
    action = {"name": request.name, "args": forms.read(desk.arguments, desk.form)}
    decision = desk.with_data({"type": "edit", "edited_action": action})
    if step == "send" and not desk.has_errors:
        return desk.decide(decision, "edit")
    if not desk.story.is_open:
        return desk.failed(AlreadyDecided(""))
    if step == "back":
        return desk.show("edit")
    if desk.has_errors:
        return desk.misfit("edit")
    try:
        kept = recorded(desk.state, parse_decision(decision))
    except ValidationError as error:
        return desk.failed(error, "edit")
    except BadEdit as error:
        return desk.misfit("edit", [((), str(error))])
    if problems := misfits(desk.state, kept):
        return desk.misfit("edit", problems)
    args = {**request.args, **kept["edited_action"]["args"]}
    if not (changed := changes(request.args, args)):
        return desk.misfit("edit", [((), "you have changed nothing. To approve as it is, go back")])
    return desk.show("preview", changes=changed, args=args, added=kept.get("data"))


@router.post("/settle")
def settle(page: Visit, request_id: str, posted: Posted) -> Response:
    desk = Desk(page, request_id, texts(posted))
    if (word := desk.form.get("happened")) not in ("yes", "no"):
        raise Problem(422, "Say whether it happened. Nothing was changed.")
    note = desk.message if desk.message.strip() else None
    try:
        _acting.settle(page.inbox._store, page.reviewer, request_id, word == "yes", note)
    except (ApprovalError, ValidationError) as error:
        return desk.failed(error)
    if desk.story.is_outcome:
        return onward(page, request_id, done=request_id)
    return page.redirect("/attention", done=request_id)


@router.post("/retry")
def retry(page: Visit, request_id: str) -> Response:
    desk = Desk(page, request_id)
    try:
        _acting.retry(page.inbox._store, page.reviewer, request_id)
    except ApprovalError as error:
        return desk.failed(error)
    return page.redirect(f"/requests/{request_id}")
