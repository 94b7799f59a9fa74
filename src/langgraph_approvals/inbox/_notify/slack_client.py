"""slack-sdk's client, on our transport."""

import json
import re
from typing import Any

from slack_sdk import WebClient
from slack_sdk.web import SlackResponse

from .receiver import Undelivered
from .transport import checked_url, post

_MAX_ANSWER = 1_000_000


class SlackSaidNo(Undelivered):
    def __init__(self, code: object) -> None:
        is_code = isinstance(code, str) and re.fullmatch("[a-z_]{1,60}", code)
        self.code = str(code) if is_code else "an unknown error"
        rest = 1 if code in ("ratelimited", "rate_limited") else None
        super().__init__(f"Slack answered {self.code}.", retry_after=rest)


class Client(WebClient):
    """The SDK's own transport takes the token along on a redirect, and reads without a limit."""

    def api_call(self, api_method: str, **given: Any) -> SlackResponse:
        url = checked_url(self.base_url + api_method, "api_url")
        body = json.dumps(given.get("json") or given.get("params")).encode()
        answer = post(url, {"authorization": f"Bearer {self.token}"}, body, read=_MAX_ANSWER)
        try:
            data = json.loads(answer.body)
        except ValueError:
            data = None
        if not isinstance(data, dict):
            raise Undelivered("The answer is not from Slack's API. Check api_url and any proxy.")
        if not data.get("ok"):
            raise SlackSaidNo(data.get("error"))
        return SlackResponse(
            client=self,
            http_verb="POST",
            api_url=str(url),
            req_args={},
            data=data,
            headers={},
            status_code=answer.status,
        )
