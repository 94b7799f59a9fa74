"""`approvals notifications`: what has not reached its receiver."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from .. import _clock
from ..inbox._notify import letters
from . import options
from .output import console, counted, moment, print_json, say, span, table
from .session import Session

F = TypeVar("F", bound=Callable[..., Any])

_by = options.by(required=False)
_receiver = click.option("--receiver", metavar="NAME", help="Only this receiver's.")


def _choosing(command: F) -> F:
    every = click.option("--all", "every", is_flag=True, help="Every dead letter.")
    return click.argument("ids", nargs=-1)(every(_receiver(_by(command))))


@click.group()
def notifications() -> None:
    """List, retry and drop the notifications that failed."""


@notifications.command("list")
@_receiver
@click.option("--limit", type=click.IntRange(1, 100_000), default=100, show_default=True)
@click.pass_obj
def list_letters(session: Session, receiver: str | None, limit: int) -> None:
    """Show each receiver's backlog, and the dead letters."""
    store = session.inbox._store
    backlogs = [each for each in letters.backlogs(store) if receiver in (None, each.receiver)]
    dead = letters.dead_letters(store, receiver=receiver, limit=limit)
    if session.json:
        return print_json({"receivers": backlogs, "dead_letters": dead})
    if not backlogs:
        return say("No such receiver." if receiver else "No receivers: see Inbox(notify=...).")
    now = _clock.now()
    rows = [
        (
            each.receiver,
            f"{each.waiting:,}",
            span(now - each.oldest if each.oldest else None),
            f"{each.dead:,}",
        )
        for each in backlogs
    ]
    console().print(table(("Receiver", "Waiting", "Oldest", "Dead"), rows))
    if dead:
        listed = [
            (
                each.id,
                each.receiver,
                each.kind,
                each.request_id,
                moment(each.created_at),
                each.error,
            )
            for each in dead
        ]
        console().print()
        headers = ("Dead letter", "Receiver", "Event", "Request", "Written", "Last error")
        console().print(table(headers, listed))
        say("Send them again with `approvals notifications retry --all`.", "dim")


@notifications.command()
@_choosing
@click.pass_obj
def retry(session: Session, /, **chosen: Any) -> None:
    """Have a worker send dead letters again."""
    _act(session, letters.retry, "retried", "will be sent again", **chosen)


@notifications.command()
@_choosing
@click.pass_obj
def drop(session: Session, /, **chosen: Any) -> None:
    """Delete dead letters, which are then never sent."""
    _act(session, letters.drop, "dropped", "dropped", **chosen)


@notifications.command()
@click.argument("receiver")
@_by
@click.pass_obj
def forget(session: Session, receiver: str, by: str | None) -> None:
    """Stop writing notifications for a receiver that you have removed."""
    count = letters.forget(session.inbox._store, receiver, by=by)
    if session.json:
        return print_json({"receiver": receiver, "dropped": count})
    say(f"Forgot {receiver}, and dropped {counted(count, 'notification')}.")


def _act(
    session: Session,
    action: Callable[..., int],
    key: str,
    words: str,
    *,
    ids: tuple[str, ...],
    every: bool,
    **more: str | None,
) -> None:
    if bool(ids) == every:
        raise click.UsageError("Give the ids of dead letters, or --all.")
    count = action(session.inbox._store, ids or None, **more)
    if session.json:
        print_json({key: count})
    else:
        say(f"{counted(count, 'dead letter')} {words}.")
    if count < len(set(ids)):
        raise click.ClickException(
            f"No dead letter matches {counted(len(set(ids)) - count, 'id')}. "
            "`approvals notifications list` shows them in full."
        )
