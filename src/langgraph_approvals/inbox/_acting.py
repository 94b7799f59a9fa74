"""For `Slack`, until it calls the service."""

from ._service import Access, Reviewer
from ._store.writing import Store


def decide(store: Store, who: Reviewer, request_id: str, decision: object) -> None:
    Access(store).service(who).decisions.decide(request_id, decision)
