import json
from typing import Any

import pytest
from starlette.testclient import TestClient
from support.harness import edit

from langgraph_approvals import requires_approval
from langgraph_approvals.server import create_app
from langgraph_approvals.server._middleware import MAX_BODY_BYTES

both = pytest.mark.parametrize("inbox_url", ["sqlite", "postgres"], indirect=True)
JSON = {"Content-Type": "application/json"}
ODD = "a\x00b\ud800\x1b[2J\u202e\n<b>"
VALUES = [
    '"\\u0000"', '"\\ud800"', '{"\\ud800":1}', '{"\\u0000":"\\udfff"}', "NaN", "-Infinity", "1e999",
    "1e308", "9" * 3_999, "9" * 5_000, "[" * 90 + "]" * 90, "[" * 300 + "]" * 300,
    "[" * 900 + "]" * 900, "[" * 100_000, '{"a":' * 1_400 + "1" + "}" * 1_400,
    '"' + "x" * 1_100_000 + '"', "null", "{}",
]  # fmt: skip
DECISIONS = [
    "@", '{"type":@}', '{"type":"approve","by":@}', '{"type":"approve","data":@}',
    '{"type":"approve",@:1}', '{"type":"reject","message":@}', '{"type":"edit","edited_action":@}',
    '{"type":"edit","edited_action":{"name":@,"args":{}}}',
    '{"type":"edit","edited_action":{"name":"keep","args":@}}',
    '{"type":"edit","edited_action":{"name":"keep","args":{"order_id":"A","value":@}}}',
    '{"type":"edit","edited_action":{"name":"keep","args":{"order_id":@,"value":1}}}',
]  # fmt: skip


def strict(response):
    def refuse(word):
        raise AssertionError(f"{word} is not JSON")

    assert response.content.isascii()
    body = json.loads(response.content, parse_constant=refuse)
    json.dumps(body, ensure_ascii=False).encode()  # no lone surrogate
    return body


@pytest.fixture
def kept():
    return []


@pytest.fixture
def keep(kept):
    @requires_approval
    def keep(order_id: str, value: Any = None, count: int = 0) -> str:
        """Keep any value."""
        kept.append((value, count))
        return "kept"

    return keep


@both
def test_no_odd_value_in_any_place_is_a_server_error(ask, ana, keep):
    request_id = ask(tool=keep)
    for body in (place.replace("@", value) for place in DECISIONS for value in VALUES):
        response = ana.post(f"/api/v1/requests/{request_id}/decision", content=body, headers=JSON)
        assert response.status_code in (200, 422), (body[:200], response.text)
        strict(response)
        if response.status_code == 200:
            request_id = ask(tool=keep)
    for path, place in {
        "decisions": '{"decisions":[{"id":@,"decision":"approve"},{"id":"x","decision":@}]}',
        f"requests/{request_id}/settle": '{"happened":true,"note":@,"x":{"y":@}}',
        f"requests/{'0' * 32}/settle": '{"happened":true,"note":@}',
        f"requests/{'1' * 32}/settle": "@",
    }.items():
        for value in VALUES:
            response = ana.post(f"/api/v1/{path}", content=place.replace("@", value), headers=JSON)
            statuses = [each["status"] for each in strict(response).get("results", ())]
            assert max([response.status_code, *statuses]) < 500, (place, value[:50])
    assert strict(ana.get("/api/v1/requests", params={"status": "any"}))["items"]


@both
def test_odd_text_in_an_address_finds_nothing(ask, ana, problem):
    ask()
    for text in ("%00", "%ED%A0%80", "%25", "%FF", "%27%22%5C"):
        for name in ("graph", "tool", "thread_id", "q"):
            assert ana.get(f"/api/v1/requests?{name}={text}").json()["items"] == []
        problem(ana.get(f"/api/v1/requests/{text}"), 404)
        assert ana.get(f"/api/v1/stats?tool={text}").json()["tools"] == {}


def test_what_a_model_wrote_goes_out_as_strict_json(ask, ana, keep):
    request_id = ask(tool=keep, args={"value": [ODD, float("nan"), float("inf")]})
    shown = strict(ana.get(f"/api/v1/requests/{request_id}"))
    assert shown["args"]["value"][1:] == ["NaN", "Infinity"]
    assert strict(ana.get("/api/v1/requests"))["items"][0]["args"] == shown["args"]


def test_an_argument_that_went_out_as_text_returns_as_it_was(ask, ana, inbox, keep, kept):
    path = f"/api/v1/requests/{ask(tool=keep, args={'value': float('inf')})}"
    args = {**ana.get(path).json()["args"], "count": 2}
    ana.post(f"{path}/decision", json=edit("keep", **args))
    inbox.resume_ready()
    assert kept == [(float("inf"), 2)]


@pytest.mark.parametrize("body", [b"", b"{", b"\xff", b'{"type":"reject","type":"approve"}'])
def test_a_body_that_is_not_plain_json_decides_nothing(ask, ana, inbox, problem, body):
    request_id = ask()
    response = ana.post(f"/api/v1/requests/{request_id}/decision", content=body, headers=JSON)
    assert "JSON" in problem(response, 422)["errors"][0]["message"]
    assert inbox.get(request_id).status == "pending"


@pytest.mark.parametrize("chunked", [False, True])
def test_a_large_body_is_refused(ask, ana, inbox, problem, chunked):
    request_id, body = ask(), b'"approve"' + b" " * MAX_BODY_BYTES
    path = f"/api/v1/requests/{request_id}/decision"
    response = ana.post(path, content=iter([body]) if chunked else body, headers=JSON)
    assert ("content-length" not in response.request.headers) == chunked
    problem(response, 413, "too_large")
    assert inbox.get(request_id).status == "pending"
    assert ana.post(path, content=body[:MAX_BODY_BYTES], headers=JSON).status_code == 200


def test_the_routers_own_errors_are_problems(ana, problem):
    problem(ana.get("/api/v1/nothing"), 404, "not_found")
    problem(ana.get("/api/v1/requests/"), 404)
    response = ana.get(f"/api/v1/requests/{'0' * 32}/decision")
    problem(response, 405, "method_not_allowed")
    assert response.headers["allow"] == "POST"
    problem(ana.post("/api/v1/decisions", data={"a": "b"}), 415, "not_json")


def test_a_crash_is_a_problem_and_its_text_stays_text_in_the_log(inbox, problem, caplog):
    def crash(request):
        raise RuntimeError(f"{ODD}\nERROR forged")

    response = TestClient(create_app(inbox, authenticate=crash)).get("/api/v1/me")
    assert "forged" not in str(problem(response, 500))
    assert response.headers["cache-control"] == "no-store"
    [record] = [each for each in caplog.records if each.name.startswith("langgraph_approvals")]
    first, *rest = record.getMessage().split("\n")
    assert "RuntimeError" in first
    assert all(line.startswith("  | ") and line.isprintable() for line in rest)
    assert record.exc_info is None
