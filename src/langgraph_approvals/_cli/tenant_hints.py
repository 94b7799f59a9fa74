"""What a command says where its `--tenant`, or the lack of one, may not be what was meant."""

from difflib import get_close_matches

from .._model.tenants import EVERY_TENANT
from .output import say
from .session import Session

_MOST_COMPARED = 10_000


def warn_of_unknown(session: Session) -> None:
    """Names are compared exactly, so a slip gives an empty export, or a stop that holds nothing."""
    requests = session.inbox._service().requests
    for name in session.named_tenants:
        if name == EVERY_TENANT or session.inbox.history(tenant=name, limit=1):
            continue
        known = {each.casefold(): each for each in requests.tenants(_MOST_COMPARED)}
        close = get_close_matches(name.casefold(), known, 1, 0.75)
        step = f"Did you mean {known[close[0]]}?" if close else "Check the spelling."
        words = f"This inbox has never had a call for the tenant {name}. {step}"
        say(f"Warning: {words}", "yellow", stderr=True)


def warn_of_none(session: Session, consequence: str) -> None:
    if not session.named_tenants and session.service().requests.tenants(1):
        words = f"This inbox has tenants, and without --tenant {consequence} that have none."
        say(f"Warning: {words}", "yellow", stderr=True)
