"""Where each request's Slack message is, for as long as it may need an update."""

from typing import NamedTuple

from sqlalchemy import ColumnElement, delete, insert, select

from .deliveries import Notification
from .outbox_tables import messages
from .store import Store


class Posted(NamedTuple):
    channel: str
    ts: str


def find(store: Store, about: Notification) -> Posted | None:
    query = select(messages.c.channel, messages.c.ts).where(_of(about))
    with store.database.connect() as connection:
        row = connection.execute(query).first()
    return Posted(*row) if row else None


def add(store: Store, about: Notification, posted: Posted) -> None:
    row = {"receiver": about.receiver, "request_id": about.request_id, "call_id": about.call_id}
    with store.database.connect() as connection:
        connection.execute(insert(messages).values(**row, **posted._asdict()))


def remove(store: Store, about: Notification) -> None:
    with store.database.connect() as connection:
        connection.execute(delete(messages).where(_of(about)))


def _of(about: Notification) -> ColumnElement[bool]:
    return (messages.c.receiver == about.receiver) & (messages.c.request_id == about.request_id)
