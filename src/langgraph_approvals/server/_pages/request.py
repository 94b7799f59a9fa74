"""One request: its page, and the forms that decide, edit, settle or retry it."""

from collections.abc import Iterable, Mapping, Sequence

from fastapi import APIRouter
from pydantic import ValidationError
from starlette.responses import Response

from ..._model.edits import BadEdit
from ..._model.errors import AlreadyDecided, ApprovalError, RequestExpired
from ...inbox import InboxUnavailable, RequestNotFound
from .._problems import Problem, problem_for
from . import forms
from .page import PAGE_SIZE, CurrentPage, Page, Posted, texts
from .wording import ShownRequest, changes

router = APIRouter(prefix="/requests/{request_id}")
_Invalid = tuple[Sequence[str | int], str]
_NOTHING_SENT = "Nothing was sent. Correct what is marked."


class RequestPage:
    """A request in front of a reviewer, with its forms and whatever was typed into them."""

    def __init__(self, page: Page, request_id: str, form: Mapping[str, str] | None = None) -> None:
        self.page, self.id, self.form = page, request_id, form or {}
        self._load()
        self.arguments = forms.edit_fields(self.detail.state.asked, self.item.returned_edit)
        self.data = forms.data_fields(self.detail.state.asked)
        self.message = forms.lines(self.form.get("message", ""))

    def _load(self) -> None:
        requests = self.page.service.requests
        self.cursor = requests.cursor()
        self.detail = requests.detail(self.id)
        self.item = self.page.shown(self.detail.request)

    def show(self, template: str = "request", status: int = 200, **values: object) -> Response:
        shared = {
            "item": self.item,
            "r": self.item.request,
            "arguments": self.arguments,
            "data": self.data,
            "message": self.message,
            "tried": self.form.get("type"),
            "stuck": self.detail.stuck,
            "newer": self.detail.newer,
            "pruned": self.detail.pruned,
            "cursor": self.cursor,
            "alert": None,
        }
        return self.page.render(template, status, **(shared | values))

    def with_data(self, decision: Mapping[str, object]) -> Mapping[str, object]:
        data = forms.read(self.data, self.form)
        return {**decision, "data": data} if data else decision

    @property
    def has_errors(self) -> bool:
        return any(field.error for field in (*self.arguments, *self.data))

    def invalid(self, template: str, problems: Iterable[_Invalid] = ()) -> Response:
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
            return self.invalid(
                template, [(e["loc"], e["message"]) for e in problem.extra["errors"]]
            )
        self._load()
        return self.show("request", problem.status_code, alert=why_not(self.item, error))

    def decide(self, decision: Mapping[str, object], template: str = "request") -> Response:
        try:
            self.page.service.decisions.decide(self.id, decision)
        except (ApprovalError, ValidationError) as error:
            return self.failed(error, template)
        return to_next(self.page, self.id, done=self.id)


def why_not(item: ShownRequest, error: ApprovalError) -> str:
    """Why a decision did not count, given the request as it now stands."""
    if isinstance(error, RequestExpired):
        return "The deadline passed before your decision arrived. The effect did not run."
    if not isinstance(error, AlreadyDecided):
        return problem_for(error).detail
    first = (item.settled if error.decision == "settle" else None) or item.decided
    if first and first.type == "settled" and not first.by:
        return f"{item.title(first)}. Your decision changed nothing."
    if first is None or not first.by:
        return f"This request no longer waits: {item.status_words}. Your decision changed nothing."
    who = "You" if item.is_me(first.by) else first.by
    return f"{who} decided first: {item.title(first).lower()}. Your decision changed nothing."


def to_next(page: Page, request_id: str, done: str | None = None) -> Response:
    """To the next request that waits for this reviewer, going round once, or else to the queue."""
    for after in (request_id, None):
        for item in page.queue(PAGE_SIZE, after):
            if item.may.is_awaited and item.request.id != request_id:
                return page.redirect(f"/requests/{item.request.id}", done=done)
    return page.redirect("/", done=done)


@router.get("")
def request_page(page: CurrentPage, request_id: str) -> Response:
    return RequestPage(page, request_id).show()


@router.get("/next")
def skip(page: CurrentPage, request_id: str) -> Response:
    return to_next(page, request_id)


@router.post("/decide")
def decide(page: CurrentPage, request_id: str, posted: Posted) -> Response:
    current = RequestPage(page, request_id, texts(posted))
    kind, message = current.form.get("type"), current.message
    if kind == "approve":
        decision = current.with_data({"type": kind})
        if current.has_errors and current.item.is_open:
            return current.invalid("request")
        return current.decide(decision)
    if kind not in ("reject", "respond"):
        raise Problem(422, "Choose approve, reject or respond. Nothing was changed.")
    if kind == "respond" and not message.strip():
        return current.invalid("request", [((), "write the answer that the agent is to get")])
    return current.decide({"type": kind, "message": message if message.strip() else None})


@router.get("/edit")
def edit_page(page: CurrentPage, request_id: str) -> Response:
    current = RequestPage(page, request_id)
    return (
        current.show("edit")
        if current.item.can("edit")
        else page.redirect(f"/requests/{current.id}")
    )


@router.post("/edit")
def edit(page: CurrentPage, request_id: str, posted: Posted) -> Response:
    """Show the change first. The form on that page holds the same text, and says `send`."""
    current = RequestPage(page, request_id, texts(posted))
    request, step = current.item.request, current.form.get("step")
    action = {"name": request.name, "args": forms.read(current.arguments, current.form)}
    decision = current.with_data({"type": "edit", "edited_action": action})
    if step == "send" and not current.has_errors:
        return current.decide(decision, "edit")
    if not current.item.is_open:
        return current.failed(AlreadyDecided(""))
    if step == "back":
        return current.show("edit")
    if current.has_errors:
        return current.invalid("edit")
    try:
        kept = page.service.decisions.preview(request_id, decision)
    except ValidationError as error:
        return current.failed(error, "edit")
    except BadEdit as error:
        return current.invalid("edit", [((), str(error))])
    args = {**request.args, **kept["edited_action"]["args"]}
    if not (changed := changes(request.args, args)):
        return current.invalid(
            "edit", [((), "you have changed nothing. To approve as it is, go back")]
        )
    return current.show("preview", changes=changed, args=args, added=kept.get("data"))


@router.post("/settle")
def settle(page: CurrentPage, request_id: str, posted: Posted) -> Response:
    current = RequestPage(page, request_id, texts(posted))
    if (word := current.form.get("happened")) not in ("yes", "no"):
        raise Problem(422, "Say whether it happened. Nothing was changed.")
    note = current.message if current.message.strip() else None
    try:
        page.service.decisions.settle(request_id, word == "yes", note)
    except (ApprovalError, ValidationError) as error:
        return current.failed(error)
    if current.item.is_outcome:
        return to_next(page, request_id, done=request_id)
    return page.redirect("/attention", done=request_id)


@router.post("/retry")
def retry(page: CurrentPage, request_id: str) -> Response:
    current = RequestPage(page, request_id)
    try:
        page.service.decisions.retry(request_id)
    except ApprovalError as error:
        return current.failed(error)
    return page.redirect(f"/requests/{request_id}")
