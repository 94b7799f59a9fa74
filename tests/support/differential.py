"""Run one call to a tool, gated or not, and collect all that can be seen of it."""

from dataclasses import dataclass

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from langgraph_approvals import pending

from .harness import asking, build, tool_messages


def calling(name, args, id="call-1"):
    return {"type": "tool_call", "id": id, "name": name, "args": args}


class Spans(BaseCallbackHandler):
    """The tool spans of a trace, and the custom events inside them."""

    run_inline = True

    def __init__(self):
        self.events = []

    def on_tool_start(self, serialized, input_str, *, inputs=None, tags=None, **kwargs):
        own = sorted(tag for tag in tags or () if ":" not in tag)
        self.events.append(("start", serialized["name"], inputs, own, kwargs["tool_call_id"]))

    def on_tool_end(self, output, **kwargs):
        self.events.append(("end",))

    def on_tool_error(self, error, **kwargs):
        self.events.append(("error", type(error)))

    def on_custom_event(self, name, data, **kwargs):
        self.events.append(("custom", name, data))


@dataclass
class Seen:
    schema: dict
    messages: list
    spans: list
    streamed: list
    requests: list

    def behaviour(self):
        return self.schema, self.messages, self.spans, self.streamed


async def observe(host, tool, args, decision=None, *, is_async, middleware=()):
    """Make the call, give the decision to each request, and return what was seen."""
    graph = build(host, [tool], InMemorySaver(), middleware=middleware)
    spans, streamed, requests = Spans(), [], []
    config = {"configurable": {"thread_id": "t", "customer": "ana"}, "callbacks": [spans]}
    input = asking(calling(tool.name, args))
    for _ in range(3):
        if is_async:
            streamed += [each async for each in graph.astream(input, config, stream_mode="custom")]
        else:
            streamed += graph.stream(input, config, stream_mode="custom")
        snapshot = graph.get_state(config)
        if not (waiting := pending(snapshot)):
            break
        assert spans.events == [], "a pause opens no span"
        requests += waiting
        input = Command(resume={request.id: decision for request in waiting})
    assert tool_messages(snapshot.values)
    messages = [
        message.model_dump(include={"type", "name", "content", "artifact", "status"})
        for message in snapshot.values["messages"]
    ]
    return Seen(convert_to_openai_tool(tool), messages, spans.events, streamed, requests)
