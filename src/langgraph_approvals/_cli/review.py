"""`review`: going through the queue at a terminal."""

import sys
from collections.abc import Iterator, Sequence

import click

from .. import _clock
from .._model.changes import changes
from .._model.errors import AlreadyDecided, RequestExpired
from .._model.permissions import permissions
from .._model.request import ApprovalRequest, state_of
from .._model.text import clipped, shown
from . import options, request_text
from .decisions import decide, edit_decision
from .form import Form
from .operations import warn_of_stops
from .output import EXPECTED, cell, counted, draw, explain, one_line, print_json, say
from .session import Session

_KEYS = {"approve": "a", "edit": "e", "reject": "r", "respond": "p", "skip": "s", "quit": "q"}


@click.command()
@options.by(required=False)
@options.roles()
@options.filters
@click.pass_obj
def review(
    session: Session, by: str | None, roles: Sequence[str], graph: str | None, tool: str | None
) -> None:
    """Go through the requests that you may decide, one by one."""
    warn_of_stops(session)
    decided: list[ApprovalRequest] = []
    prompts = _Prompts(stderr=session.json)
    try:
        while not by:
            by = prompts.ask("Your name").strip()
        for request in _queue(session, by, roles, graph, tool):
            draw("", cell("-" * 60, "dim"), request_text.card(request), "", stderr=prompts.stderr)
            if after := _review(session, prompts, request, by, roles):
                decided.append(after)
    except EOFError:
        pass
    if session.json:
        return print_json(decided)
    waiting = len(session.inbox.pending(graph=graph, tool=tool))
    yours = session.inbox.pending(graph=graph, tool=tool, role=roles, limit=1)
    left = f"{waiting}{' or more' if waiting >= 100 else ''} still waiting"
    why = ", for other roles (see --role)" if waiting and not yours else ""
    say(
        f"You decided {counted(len(decided), 'request')}. {left if waiting else 'None waits'}{why}."
    )


def _queue(
    session: Session, by: str, roles: Sequence[str], graph: str | None, tool: str | None
) -> Iterator[ApprovalRequest]:
    """One at a time, so that each is shown as it stands, and new ones join the end."""
    after = None
    while page := session.inbox.pending(graph=graph, tool=tool, role=roles, limit=1, after=after):
        [request] = page
        after = request.id
        if not permissions(state_of(request), _clock.now(), by).has_voted:
            yield request


class _Prompts:
    def __init__(self, *, stderr: bool) -> None:
        self.stderr = stderr

    def say(self, text: str, style: str = "") -> None:
        say(text, style, stderr=self.stderr)

    def ask(self, question: str) -> str:
        """Raises EOFError when the input ends."""
        click.echo(f"{one_line(question)}: ", nl=False, err=self.stderr)
        line = sys.stdin.readline()
        if not line or not sys.stdin.isatty():
            click.echo(err=self.stderr)
        if not line:
            raise EOFError
        return line.rstrip("\r\n")

    def choose(self, choices: Sequence[str]) -> str:
        """There is no default: a stray Enter must not decide anything."""
        menu = "  ".join(each.replace(_KEYS[each], f"[{_KEYS[each]}]", 1) for each in choices)
        while True:
            answer = self.ask(menu).strip().lower()
            for choice in choices:
                if answer in (choice, _KEYS[choice]):
                    return choice
            self.say(f"Type one of: {', '.join(_KEYS[each] for each in choices)}.", "red")

    def fill(self, form: Form, name: str, question: str, *, required: bool = False) -> None:
        while (text := self.ask(question)).strip() or required:
            try:
                if text.strip():
                    return form.set(name, text)
            except ValueError as error:
                self.say(explain(error), "red")


def _review(
    session: Session, prompts: _Prompts, request: ApprovalRequest, by: str, roles: Sequence[str]
) -> ApprovalRequest | None:
    while (choice := prompts.choose([*request.allowed_decisions, "skip", "quit"])) != "skip":
        if choice == "quit":
            raise EOFError
        try:
            if decision := _compose(prompts, request, choice):
                after, words = decide(session, request, decision, by, roles)
                prompts.say(words, "green")
                return after
        except EXPECTED as error:
            prompts.say(explain(error), "red")
            if isinstance(error, AlreadyDecided | RequestExpired):
                break
    return None


def _compose(prompts: _Prompts, request: ApprovalRequest, kind: str) -> dict[str, object] | None:
    """The decision, or None if the reviewer backs out."""
    if kind == "reject":
        return {"type": kind, "message": prompts.ask("Why? (optional)").strip() or None}
    if kind == "respond":
        message = prompts.ask("Your answer, in the tool's place (Enter goes back)").strip()
        return {"type": kind, "message": message} if message else None
    decision: dict[str, object] = {"type": kind}
    if kind == "edit":
        args = Form.for_args(request)
        prompts.say("Enter keeps a value.", "dim")
        for name in request.editable:
            old = clipped(shown(request.args[name]), 60) if name in request.args else "not set"
            prompts.fill(args, name, f"  {name} [{old}]")
        decision = edit_decision(request, args)
        changed = ", ".join(changes(request.args, args.values))
        if prompts.ask(f"Approve with {changed}? [y/N]").strip().lower() not in ("y", "yes"):
            return None
    data = Form.for_data(request)
    for name in data.schema.names:
        required = data.schema.requires(name)
        question = f"  {name} ({data.hint(name)}{'' if required else ', optional'})"
        prompts.fill(data, name, question, required=required)
    return {**decision, "data": data.values} if data.values else decision
