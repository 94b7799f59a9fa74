"""slack-sdk's client, with its failures as `Undelivered`."""

import logging
import re
from collections.abc import Callable
from functools import partial
from http.client import HTTPException
from urllib.request import HTTPRedirectHandler, Request

from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError
from slack_sdk.web import SlackResponse

from . import attempts
from .receiver import Undelivered

# The SDK would log each message with its arguments, and a proxy's address with its password.
_SILENT = logging.Logger(__name__, logging.CRITICAL)

# Another attempt would get the same. Any other error may pass, as `not_in_channel` does with an
# invitation, and is tried again.
_FINAL = frozenset({
    "account_inactive", "channel_not_found", "invalid_arguments", "invalid_auth", "invalid_blocks",
    "invalid_blocks_format", "is_archived", "missing_scope", "msg_blocks_too_long", "msg_too_long",
    "no_permission", "not_allowed_token_type", "not_authed", "restricted_action",
    "token_expired", "token_revoked",
})  # fmt: skip


class SlackSaidNo(Undelivered):
    def __init__(self, code: str, method: str) -> None:
        self.code = code
        rest = 1 if code in ("ratelimited", "rate_limited") else None
        why = f"Slack answered {code}."
        super().__init__(why, retry_after=rest, final=code in _FINAL, method=method)


class Client(WebClient):
    def __init__(self, token: str, api_url: str) -> None:
        timeout = int(attempts.TIMEOUT) + 1
        # The outbox tries again. So would the SDK, at once and unrecorded.
        super().__init__(token, api_url, timeout, logger=_SILENT, retry_handlers=[])

    def _perform_urllib_http_request_internal(self, url: str, req: Request) -> dict[str, object]:
        # urllib takes the token along on a redirect, and the SDK has no setting against that.
        # A request that has used up its redirects gets the 3xx as its answer.
        vars(req)["redirect_dict"] = dict.fromkeys(range(HTTPRedirectHandler.max_redirections), 1)
        return super()._perform_urllib_http_request_internal(url, req)


def call(method: Callable[..., SlackResponse], **arguments: object) -> SlackResponse:
    """Call one of the client's methods. Raises Undelivered."""
    try:
        return attempts.in_time(partial(method, **arguments), HTTPException)
    except SlackApiError as error:
        response = error.response
        headers = {name.lower(): value for name, value in response.headers.items()}
        attempts.check_status(response.status_code, headers.get("retry-after", ""), method.__name__)
        code = response.data.get("error") if isinstance(response.data, dict) else None
    except (ValueError, AttributeError):  # the SDK takes any answer for a JSON object in UTF-8
        code = None
    if isinstance(code, str) and re.fullmatch("[a-z_]{1,60}", code):
        raise SlackSaidNo(code, method.__name__)
    raise Undelivered("The answer is not from Slack's API. Check api_url and any proxy.")
