"""`review`: going through the queue at a terminal."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import click

from .._model.edits import changes
from .._model.errors import AlreadyDecided, RequestExpired
from .._model.request import ApprovalRequest
from .._model.text import clipped, shown
from .._model.voting import person
from . import cards, options
from .deciding import decide, edit_decision
from .operating import warn_of_stops
from .output import EXPECTED, cell, counted, draw, explain, one_line, print_json, say
from .session import Session
from .typed import Form

_KEYS = {"approve": "a", "edit": "e", "reject": "r", "respond": "p", "skip": "s", "quit": "q"}


@click.command()
@options.by(required=False)
@options.roles()
@options.narrowing
@click.pass_obj
def review(
    session: Session, by: str | None, roles: Sequence[str], graph: str | None, tool: str | None
) -> None:
    """Go through the requests that you may decide, one by one."""
    warn_of_stops(session)
    decided: list[ApprovalRequest] = []
    talk = _Talk(stderr=session.json)
    try:
        while not by:
            by = talk.ask("Your name").strip()
        for request in _queue(session, by, roles, graph, tool):
            draw("", cell("-" * 60, "dim"), cards.card(request), "", stderr=talk.stderr)
            if after := _review(session, talk, request, by, roles):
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
        if person(by) not in map(person, request.votes):
            yield request


class _Talk:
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
    session: Session, talk: _Talk, request: ApprovalRequest, by: str, roles: Sequence[str]
) -> ApprovalRequest | None:
    while (choice := talk.choose([*request.allowed_decisions, "skip", "quit"])) != "skip":
        if choice == "quit":
            raise EOFError
        try:
            if decision := _compose(talk, request, choice):
                after, words = decide(session, request, decision, by, roles)
                talk.say(words, "green")
                return after
        except EXPECTED as error:
            talk.say(explain(error), "red")
            if isinstance(error, AlreadyDecided | RequestExpired):
                break
    return None


def _compose(talk: _Talk, request: ApprovalRequest, kind: str) -> dict[str, Any] | None:
    """The decision, or None if the reviewer backs out."""
    if kind == "reject":
        return {"type": kind, "message": talk.ask("Why? (optional)").strip() or None}
    if kind == "respond":
        message = talk.ask("Your answer, in the tool's place (Enter goes back)").strip()
        return {"type": kind, "message": message} if message else None
    decision: dict[str, Any] = {"type": kind}
    if kind == "edit":
        args = Form.for_args(request)
        talk.say("Enter keeps a value.", "dim")
        for name in request.editable:
            old = clipped(shown(request.args[name]), 60) if name in request.args else "not set"
            talk.fill(args, name, f"  {name} [{old}]")
        decision = edit_decision(request, args)
        changed = ", ".join(changes(request.args, args.values))
        if talk.ask(f"Approve with {changed}? [y/N]").strip().lower() not in ("y", "yes"):
            return None
    data = Form.for_data(request)
    for name in data.names:
        required = data.requires(name)
        question = f"  {name} ({data.hint(name)}{'' if required else ', optional'})"
        talk.fill(data, name, question, required=required)
    return {**decision, "data": data.values} if data.values else decision
