"""Slack: one message for each request, kept up to date, and the presses of its buttons."""

import logging
import re
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import TYPE_CHECKING

from pydantic import ValidationError

from ..._flow import drive, user_code
from ..._model.errors import ApprovalError
from ..._model.state import RequestState
from .._errors import InboxUnavailable, RequestNotFound, WrongAuditKey, out_of_sight
from .._service import Access, Reviewer
from .._store import reading, slack_messages
from .._store.deliveries import Notification, limited_until
from .._store.notification_kinds import CHANGED
from .._store.store import Store
from . import blocks
from .receiver import EventReceiver, NotYet, Undelivered, require

if TYPE_CHECKING:
    from slack_sdk.web import SlackResponse

logger = logging.getLogger("langgraph_approvals")

USER_ID = re.compile("[UW][A-Z0-9]{1,30}")
_TOO_MUCH = ("msg_blocks_too_long", "msg_too_long", "invalid_blocks")
# A message that can never be updated again: one that is still to be seen, and one that is not.
_LOCKED = ("edit_window_closed", "cant_update_message")
_GONE = ("message_not_found", "channel_not_found", "is_archived", "is_inactive")
_NO_MARKUP = {"parse": "none", "link_names": False}


class Slack(EventReceiver):
    """A channel that gets a message with buttons for each request. Needs the `slack` extra.

    The message shows the arguments, the details and the preview, and is kept up to date. It has no
    Approve button, and its link leads to the page, in these cases:

    - The request does not fit in full: 3,000 bytes for each part, and 9,000 for all.
    - The reviewer has to add data.
    - The request is a plan, or asks whether an effect happened.

    Serve the inbox that has this receiver, since a server that is given only the database has no
    signing secret. Slack has to reach `/slack/actions` without your application's sign-in.

    Args:
        token: The app's bot token, with the `chat:write` scope.
        signing_secret: The app's signing secret.
        channel: The channel's id. Everybody in it can read the arguments.
        page_url: Where reviewers reach the pages, with any prefix. Slack's interactivity URL
            is this and `/slack/actions`.
        reviewers: Who may press the buttons. It maps Slack's member ids to the names given to
            `approvals reviewers add`. Or a callable, sync or async, that takes a member id and
            returns such a name, a `Reviewer`, or `None`.
        name: What the inbox calls this receiver.
        api_url: The address of Slack's Web API.
        tenants: Whose requests it covers, or `["*"]` for all. By default, those with no tenant.
    """

    def __init__(
        self,
        *,
        token: str,
        signing_secret: str,
        channel: str,
        page_url: str,
        reviewers: Mapping[str, str] | Callable[[str], object],
        name: str = "slack",
        api_url: str = "https://slack.com/api/",
        tenants: Collection[str] | None = None,
    ) -> None:
        require("Slack", "slack", "slack-sdk", "httpx")
        from slack_sdk.signature import SignatureVerifier

        from .slack_client import Client
        from .webhook_client import checked_url

        super().__init__(name, [CHANGED], tenants)
        checked_url(api_url, "api_url")
        page = checked_url(page_url, "page_url")
        if page.userinfo or page.query or page.fragment:
            raise ValueError("page_url is shown in Slack: give it no password, query or fragment.")
        self._page_url = str(page).rstrip("/")
        self._channel = _word(channel, "channel")
        self._client = Client(_word(token, "token"), api_url)
        self._verifier = SignatureVerifier(_word(signing_secret, "signing_secret"))
        self._find = reviewers if callable(reviewers) else _members(reviewers).get

    def _deliver(self, store: Store, notification: Notification) -> None:
        from .slack_client import SlackSaidNo

        with store.database.connect() as connection:
            stored = reading.call_of(connection, notification.request_id)
        request = stored.request(notification.request_id)
        send = partial(self._send, store, notification, request)
        where = {"channel": self._channel} if request.status == "pending" else None
        if posted := slack_messages.find(store, notification):
            try:
                send(self._client.chat_update, channel=posted.channel, ts=posted.ts)
            except SlackSaidNo as no:
                if no.code not in _LOCKED + _GONE:
                    raise
                if no.code in _LOCKED and not where:  # it would go on showing an open request
                    where = {"channel": posted.channel, "thread_ts": posted.ts}
            else:
                if _is_over(request):
                    slack_messages.remove(store, notification)
                return
        quiet = {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
        new = send(self._client.chat_postMessage, **where, **quiet) if where else None
        if posted:
            slack_messages.remove(store, notification)
        if new and not _is_over(request):
            posted = slack_messages.Posted(str(new["channel"]), str(new["ts"]))
            slack_messages.add(store, notification, posted)

    def _send(
        self,
        store: Store,
        notification: Notification,
        request: RequestState,
        method: "Callable[..., SlackResponse]",
        **more: object,
    ) -> "SlackResponse":
        from .slack_client import SlackSaidNo, call

        if until := limited_until(store, notification, method.__name__):
            raise NotYet(until)
        page = f"{self._page_url}/requests/{request.id}"
        now = store.now()
        try:
            return call(
                method, **blocks.message(request, self.name, page, now), **_NO_MARKUP, **more
            )
        except SlackSaidNo as no:
            if no.code not in _TOO_MUCH:
                raise
            brief = blocks.message(request, self.name, page, now, brief=True)
            return call(method, **brief, **_NO_MARKUP, **more)

    def _has_signed(self, body: bytes, timestamp: str, signature: str) -> bool:
        """Whether this app's secret signed the body, within five minutes of now."""
        try:
            return self._verifier.is_valid(body, timestamp, signature)
        except (ValueError, TypeError, OverflowError):
            return False

    def _press(self, access: Access, user: str, action: str, request_id: str) -> None:
        """Record a press of a button. If it does not count, tell that member alone."""
        from .slack_client import call

        try:
            refusal = self._decide(access, user, action, request_id)
        except InboxUnavailable as error:
            logger.warning("%s", error)
            refusal = "The inbox cannot be reached right now. Press the button again later."
        except WrongAuditKey as error:
            logger.error("%s", error)
            refusal = "The server is not set up to write to the inbox. Its log has the cause."
        except RequestNotFound:
            refusal = out_of_sight("request")
        except ApprovalError as error:
            refusal = str(error)
        except ValidationError:
            refusal = "This request does not take that decision from Slack. Open it to decide."
        except Exception as error:
            logger.error("A decision from Slack ended in %s.", type(error).__name__)
            refusal = "Something went wrong. Open the request to decide."
        if refusal is None:
            return
        try:
            call(
                self._client.chat_postEphemeral,
                channel=self._channel,
                user=user,
                text="Your decision did not count.",
                blocks=[blocks.section(refusal)],
                **_NO_MARKUP,
            )
        except Undelivered as error:
            logger.warning("Slack member %s was not told that a decision failed: %s", user, error)

    def _decide(self, access: Access, user: str, action: str, request_id: str) -> str | None:
        found = drive(user_code(self._find, user))
        reviewer = access.by_name(found) if isinstance(found, str) else found
        if not isinstance(reviewer, Reviewer):
            why = "is no longer a reviewer" if isinstance(found, str) else "belongs to no reviewer"
            return (
                f"Your Slack account ({user}) {why}, so nothing was decided. Ask whoever runs "
                "the inbox."
            )
        service = access.service(reviewer)
        request = service.requests.detail(request_id).request.state
        approves = action == blocks.APPROVE
        needs_page = request.status == "pending" and (approves or request.mode == "outcome")
        if needs_page and (why_not := blocks.obstacle(request)):
            return why_not
        decision = "approve" if approves else "reject"
        service.decisions.decide(request_id, decision)
        return None


def _is_over(request: RequestState) -> bool:
    if request.is_in_doubt:
        return request.settled is not None
    return not request.is_open and request.status != "running"


def _word(value: object, what: str) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"\S+", value.strip()):
        raise ValueError(f"Slack's {what} must be text without spaces, and not empty.")
    return value.strip()


def _members(given: object) -> dict[str, str]:
    if not isinstance(given, Mapping) or not all(
        isinstance(member, str) and USER_ID.fullmatch(member) and isinstance(name, str)
        for member, name in given.items()
    ):
        raise ValueError(
            "reviewers maps Slack's member ids, not handles, to reviewers' names: "
            "{'U024BE7LH': 'ana'}."
        )
    return dict(given)
