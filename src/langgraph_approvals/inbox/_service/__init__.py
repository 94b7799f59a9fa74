"""All that the Python API, the command line, the server and Slack can do with an inbox.

`Access` says who somebody is, and gives a `Service` for that caller. There is no other way to a
call, so each one knows who asks.
"""

from .._reviewers import Reviewer
from .._store.filters import Filter
from .._store.queries import Attention, StoredAttention
from .._store.stops import Stop
from .access import Access, Service
from .caller import Caller, Trusted

__all__ = [
    "Access",
    "Attention",
    "Caller",
    "Filter",
    "Reviewer",
    "Service",
    "Stop",
    "StoredAttention",
    "Trusted",
]
