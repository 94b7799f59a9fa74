"""Webhooks, signed as the Standard Webhooks specification says."""

import base64
import json
from collections.abc import Collection

from ..._model.values import portable
from ..._review.shapes import webhook_data
from .._store.deliveries import Notification, call_then
from .._store.notification_kinds import WEBHOOK_KINDS
from .._store.reading import StoredCall
from .._store.store import Store
from .receiver import EventReceiver, checked_events, require

_MIN_SECRET_BYTES = 24


class Webhook(EventReceiver):
    """An address that gets a signed POST for each notification. Needs the `server` extra.

    Nothing is sent for a call that is refused at its first check, that `when` lets through, or that
    is `run_once`. A call that a grant approves sends only `decided` and `finished`. A model wrote
    the `args` in the body, so treat them as untrusted text.

    Deliveries obey a `Retry-After` of up to a day, and follow `HTTPS_PROXY` and `NO_PROXY`.

    Args:
        url: Where to post. Redirects are not followed. A `user:password@` in it is sent as Basic
            authentication.
        secret: `whsec_` and at least 24 random bytes in base64. Give several to sign with each
            while you replace one.
        name: What the inbox calls this receiver. Keep it when the URL or the secret changes.
        events: Which of `requested`, `decided`, `escalated`, `expired` and `finished` to send.
        tenants: Whose requests it covers, or `["*"]` for all. By default, those with no tenant.
    """

    def __init__(
        self,
        url: str,
        *,
        secret: str | Collection[str],
        name: str = "webhook",
        events: Collection[str] = WEBHOOK_KINDS,
        tenants: Collection[str] | None = None,
    ) -> None:
        require("Webhook", "server", "httpx", "standardwebhooks")
        from standardwebhooks.webhooks import Webhook as Signer

        from .webhook_client import checked_url

        super().__init__(name, checked_events(events, WEBHOOK_KINDS), tenants)
        self._url = checked_url(url, "A webhook's url")
        several = isinstance(secret, Collection) and not isinstance(secret, str) and secret
        secrets = secret if several else [secret]
        self._signers = [Signer(_key(each)) for each in secrets]

    def _deliver(self, store: Store, notification: Notification) -> None:
        from .webhook_client import post

        content = portable(_payload(call_then(store, notification), notification))
        body = json.dumps(content, separators=(",", ":"))
        now = store.now()
        signatures = (signer.sign(notification.id, now, body) for signer in self._signers)
        headers = {
            "webhook-id": notification.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": " ".join(signatures),
        }
        post(self._url, headers, body.encode())


def _key(secret: object) -> bytes:
    key = b""
    if isinstance(secret, str):
        text = secret.strip().removeprefix("whsec_").rstrip("=")
        try:
            key = base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
        except ValueError:
            key = b""
    if len(key) < _MIN_SECRET_BYTES:
        raise ValueError(
            f"A webhook's secret is `whsec_` and at least {_MIN_SECRET_BYTES} random bytes in "
            "base64. Make one with: echo whsec_$(openssl rand -base64 32)"
        )
    return key


def _payload(call: StoredCall, notification: Notification) -> dict[str, object]:
    """The request as it stood at the event, so that every attempt sends the same."""
    data = webhook_data(call.request(notification.request_id), call.graph)
    at = call.state.events[-1]["at"]
    return {"type": f"approval.{notification.kind}", "timestamp": at, "data": data}
