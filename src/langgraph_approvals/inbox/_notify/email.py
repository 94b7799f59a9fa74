"""E-mail: telling those who may act on a request, as it stands when the mail goes."""

import logging
import ssl
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from email import policy
from email.header import Header
from email.message import EmailMessage
from email.utils import format_datetime
from functools import partial
from urllib.parse import urlsplit

from ..._model.permissions import permissions
from ..._model.state import RequestState
from .._store import digests
from .._store.columns import fingerprint
from .._store.deliveries import Notification
from .._store.digests import Digest, Gathering, Standing
from .._store.notification_kinds import MAIL_KINDS, STUCK, SUSPENDED, doubt
from .._store.reading import StoredCall
from .._store.store import Store
from . import addresses, user_functions
from .addresses import AddressBook, Addresses, Lookup
from .delivery import Delivery
from .mail_text import Entry, MailText
from .receiver import Receiver, Undelivered

logger = logging.getLogger("langgraph_approvals")

_MAX_RECIPIENTS = 50  # every server takes 100 (RFC 5321, 4.5.3.1.8), and some services only 50
_MAX_TIMEOUTS = 3  # of a function in `to`, which would otherwise cost a minute for each request
# Folding a raw header again would decode it first.
_POLICY = policy.SMTP.clone(cte_type="7bit", refold_source="none")


@dataclass(frozen=True)
class _News:
    item: Notification
    entry: Entry


@dataclass
class _Round:
    """One attempt at a digest. `timeouts` counts how often the function in `to=` gave no answer."""

    delivery: Delivery
    digest: Digest
    timeouts: int = 0


class Email(Receiver):
    """A mail server, through which those who may act on a request are told of it.

    Mail goes out when a request waits, is escalated or assigned, or needs attention. None is sent
    if that has been dealt with by then.

    - A mail has the description, and the first 20 arguments and details. It has no preview,
      conversation, comment or result.
    - Those who are told the same thing share one mail, and see each other in `To`.
    - Where a person's name in the inbox is their address, the requester and those who have voted
      are not asked to decide, and an assignment goes to the assignee alone.
    - A burst becomes one mail for each tenant. After about 6 mails, one goes every 30 seconds.
    - A later bounce goes to `sender`, and the inbox does not see it.

    Args:
        url: `smtp://host:port`, which requires STARTTLS of any server but one on loopback, or
            `smtps://host:port`. A percent-encoded `user:password@` is only ever sent over TLS.
            `smtp+insecure://host:port` sends in clear text, to a relay that has no TLS.
        sender: The address in `From`, perhaps with a name.
        to: A mapping of roles to addresses, a list that is told of every request, or a callable,
            sync or async, that takes the `ApprovalRequest` and returns addresses. A request without
            roles goes to every address of a mapping. A mapping or a list is the same for all
            tenants, so use a callable where each has its own reviewers.
        page_url: Where reviewers reach the pages, with any prefix.
        name: What the inbox calls this receiver.
        tenants: Whose requests it covers, or `["*"]` for all. By default, those with no tenant.
        ssl_context: For a private authority or a client certificate. By default, the server's
            certificate is verified against the system's authorities.
        oauth_token: A callable, sync or async, that returns an OAuth access token, in place of a
            password. It is called for each mail. The mailbox is the URL's `user@`, or the sender.
    """

    def __init__(
        self,
        url: str,
        *,
        sender: str,
        to: Mapping[str, Addresses] | Addresses | Lookup,
        page_url: str,
        name: str = "email",
        tenants: Collection[str] | None = None,
        ssl_context: ssl.SSLContext | None = None,
        oauth_token: Callable[[], str | Awaitable[str]] | None = None,
    ) -> None:
        from .smtp_client import Server

        super().__init__(name, MAIL_KINDS, tenants)
        self._server = Server(url, ssl_context, oauth_token)
        self._sender, *others = addresses.parsed(sender, "sender")
        if others:
            raise ValueError("sender takes one address.")
        self._to = to if callable(to) else AddressBook(to)
        self._page_url = _checked_page_url(page_url)

    def _has_address(self, request: RequestState, now: datetime) -> bool:
        book = self._to
        return not isinstance(book, AddressBook) or bool(book.of(request, "requested", now))

    def _claim(self, store: Store) -> Digest | Gathering | None:
        return digests.claim(store, self.name)

    def _attempt(self, delivery: Delivery) -> None:
        digest = delivery.claim
        assert isinstance(digest, Digest)
        round = _Round(delivery, digest)
        outage: Undelivered | None = None
        for news, to in self._mails(round):
            items = [each.item for each in news]
            if outage:
                delivery.failed(items, Undelivered(str(outage), final=outage.final))
                continue
            if not delivery.is_held:
                return
            mail = self._compose(news, to, digest.store.now())
            try:
                refused = self._server.send(self._sender.addr_spec, to, mail)
            except Undelivered as failure:
                delivery.failed(items, failure)
                outage = failure if failure.unreachable else None
                continue
            digest.note_reached(items, [_mark(each) for each in to if each not in refused])
            for refusal in refused.values():
                delivery.failed(items, refusal)

    def _mails(self, round: _Round) -> Iterator[tuple[list[_News], list[str]]]:
        """What each has yet to be told. Those for whom that is the same share a mail."""
        spelled: dict[str, str] = {}
        owed: dict[str, dict[str, _News]] = {}
        digest = round.digest
        for item in digest.notifications:
            call = digest.standing.calls[item.call_id]
            request = call.request(item.request_id)
            if kind := _kind_now(item.kind, request, digest.standing, digest.store.now()):
                news = _News(item, Entry(kind, request))
                for address in self._recipients(round, news, call):
                    if (mark := _mark(address)) not in item.reached:
                        owed.setdefault(spelled.setdefault(mark, address), {})[item.id] = news
        groups: dict[tuple[str, ...], list[str]] = {}
        for address, its in owed.items():
            groups.setdefault(tuple(its), []).append(address)
        for to in groups.values():
            for start in range(0, len(to), _MAX_RECIPIENTS):
                yield list(owed[to[0]].values()), to[start : start + _MAX_RECIPIENTS]

    def _recipients(self, round: _Round, news: _News, call: StoredCall) -> list[str]:
        request = news.entry.request
        if isinstance(self._to, AddressBook):
            if not (found := self._to.of(request, news.entry.kind, round.digest.store.now())):
                logger.warning(
                    "%s has no address of anybody who may act on request %s, so no mail is sent.",
                    self.name,
                    request.id,
                )
            return found
        if round.timeouts >= _MAX_TIMEOUTS:
            round.delivery.failed([news.item], Undelivered("The function in to= does not answer."))
            return []
        try:
            public = call.public(request.id, round.digest.standing.stuck.get(request.id))
            given = user_functions.call(partial(self._to, public), "The function in to=")
        except Undelivered as failure:
            round.timeouts += failure.unreachable
            round.delivery.failed([news.item], failure)
            return []
        if not given:
            return []
        found = []
        for each in addresses.entries(given):
            try:
                found += addresses.mailboxes(each, "The result of to=")
            except ValueError as error:
                round.delivery.failed([news.item], Undelivered(str(error), final=True))
        return found

    def _compose(self, news: Sequence[_News], to: Sequence[str], now: datetime) -> bytes:
        latest = {each.item.call_id: each.entry for each in news}
        text = MailText(list(latest.values()), self._page_url, now)
        mail = EmailMessage(_POLICY)
        mail["From"] = self._sender
        mail["To"] = ", ".join(to)
        mail["Date"] = format_datetime(now)
        mail.set_raw("Subject", _subject_header(text.subject()))
        same_again = fingerprint(" ".join(sorted(each.item.id for each in news)))
        mail.set_raw("Message-ID", f"<{same_again}@{self._sender.domain}>")
        mail["Auto-Submitted"] = "auto-generated"
        mail["X-Auto-Response-Suppress"] = "All"
        mail.set_content(text.plain(), cte="quoted-printable")
        mail.add_alternative(text.html(), subtype="html", cte="quoted-printable")
        return mail.as_bytes()


def _kind_now(kind: str, request: RequestState, standing: Standing, now: datetime) -> str | None:
    """What there is still to say of a notification of this kind, if anything."""
    stuck = request.id in standing.stuck
    if kind == STUCK:
        return kind if stuck else None
    if kind == SUSPENDED:
        return kind if request.id in standing.suspending else None
    if kind == "attention":
        return doubt(request)
    waits = permissions(request, now).status == "pending"
    if kind == "assigned":
        return kind if request.assignee and (waits or stuck or doubt(request)) else None
    return kind if waits and kind in MAIL_KINDS else None


def _mark(address: str) -> str:
    return fingerprint(address.lower())[:16]


def _subject_header(subject: str) -> str:
    """Assigning a header would decode any `=?…?=` in it, even into line breaks."""
    is_plain = subject.isascii() and "=?" not in subject
    return Header(subject, "us-ascii" if is_plain else "utf-8", 76, "Subject").encode()


def _checked_page_url(given: object) -> str:
    text = given.strip() if isinstance(given, str) else ""
    try:
        parts = urlsplit(text)
        is_whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_whole = False
    if not is_whole or not text.isprintable() or " " in text:
        raise ValueError("page_url must be a whole URL that starts with https:// or http://.")
    if "@" in parts.netloc or "?" in text or "#" in text:
        raise ValueError("page_url is shown in each mail: give it no password, query or fragment.")
    return text.rstrip("/")
