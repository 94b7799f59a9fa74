"""`retry`, and the emergency stop."""

import click

from . import options, request_text
from .output import moment, print_json, say
from .session import Session


def warn_of_stops(session: Session, tool: str | None = None) -> None:
    """Name the emergency stops that are set, or those that hold back one tool."""
    for stop in session.inbox.stops():
        if tool is None or stop.tool in (tool, None):
            who = f" by {stop.by}" if stop.by else ""
            words = f"An emergency stop holds back {stop.tool or 'every tool'}"
            say(f"{words}, set{who} at {moment(stop.at)}.", "yellow", stderr=True)


def _print_stops(session: Session, changed: bool) -> None:
    print_json({"changed": changed, "stops": session.inbox.stops()})


@click.command()
@click.argument("tool", required=False)
@options.by(required=False)
@click.pass_obj
def pause(session: Session, tool: str | None, by: str | None) -> None:
    """Emergency stop: start no effect of TOOL, or of any tool.

    Approved effects are held back too. Those that have started run on, and requests can still be
    made and decided.
    """
    changed = session.inbox.pause(tool, by=by)
    if session.json:
        _print_stops(session, changed)
    else:
        which = f"of {tool} " if tool else ""
        say(f"{'Paused' if changed else 'Already paused'}. No effect {which}starts until unpause.")
    if tool and not session.inbox.history(tool=tool, limit=1):
        words = f"This inbox has never had a call to {tool}. Check the spelling"
        say(f"Warning: {words}, or pause every tool.", "yellow", stderr=True)


@click.command()
@click.argument("tool", required=False)
@options.by(required=False)
@click.pass_obj
def unpause(session: Session, tool: str | None, by: str | None) -> None:
    """Lift the stop that pause set with the same TOOL."""
    changed = session.inbox.unpause(tool, by=by)
    if not changed and (others := session.inbox.stops()):
        lifts = ", ".join(f"`approvals unpause {stop.tool or ''}".strip() + "`" for stop in others)
        raise click.ClickException(
            f"There is no stop on {tool or 'every tool'} as such, so nothing changed. Those that "
            f"are set are lifted by: {lifts}."
        )
    if session.json:
        return _print_stops(session, changed)
    say(f"Lifted the stop on {tool or 'every tool'}." if changed else "No stop is set.")
    warn_of_stops(session)


@click.command()
@click.argument("id")
@options.by(required=False)
@click.pass_obj
def retry(session: Session, id: str, by: str | None) -> None:
    """Have a worker try a stuck request's thread again."""
    request = session.inbox.retry(session.find(id).id, by=by)
    if session.json:
        print_json(request)
    else:
        say(f"A worker will try {request_text.short(request.id)} again.")
