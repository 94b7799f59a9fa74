"""Every type of event of 0.1.0, with what that release's code made of it. Never regenerate it."""

import json
from pathlib import Path

import pytest
from support.public_shapes import models, shapes

from langgraph_approvals._model.interrupts import interrupt_value
from langgraph_approvals._model.request import public_request
from langgraph_approvals._model.state import fold
from langgraph_approvals.inbox._store import chain
from langgraph_approvals.server._problems import _without_models

LINES = (Path(__file__).parent / "shapes-0.1.0.jsonl").read_text().splitlines()
SAMPLES = {sample["name"]: sample for sample in map(json.loads, LINES)}


@pytest.mark.parametrize("name", SAMPLES)
def test_an_event_is_split_into_the_same_skeleton_and_contents(name):
    for old in SAMPLES[name]["stored"]:
        row = chain.split(old["event"])
        contents = json.loads(row["content"])["fields"] if row["content"] else {}
        skeleton = json.dumps(chain.join(row["skeleton"], None), separators=(",", ":"))
        assert (skeleton, list(contents)) == (old["skeleton"], old["content"])
        assert chain.join(old["skeleton"], row["content"]) == old["event"]


@pytest.mark.parametrize("name", [name for name in SAMPLES if "webhook" in SAMPLES[name]])
def test_a_request_has_the_same_bytes_in_every_shape(name):
    old = SAMPLES[name]
    [state] = fold(each["event"] for each in old["stored"]).requests
    request, interrupt = public_request(state, "returns"), interrupt_value(state)
    # These two have grown: a decision's schema by `message`, and the card by the details.
    interrupt["action_requests"][0]["description"] = None
    new = {
        "interrupt": interrupt,
        "api_summary": _without_models(models.summary(request)),
        "api_detail": _without_models(models.detail(request)) | {"decision_schema": None},
        "command_line": shapes.command_line_json(request) | {"response_schema": None},
        "webhook": shapes.webhook_data(state, "returns"),
    }
    for shape, value in new.items():
        kept = {key: item for key, item in value.items() if key in old[shape]}  # it may gain keys
        assert json.dumps(kept) == json.dumps(old[shape]), shape
