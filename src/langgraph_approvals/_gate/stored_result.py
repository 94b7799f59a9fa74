"""A recorded result, for a call that may have come back under another id."""

from langchain_core.messages import ToolMessage

from .._langgraph.saver import Saver
from .._model.state import CallState
from .replies import map_messages


def stored_result(call: CallState, packed: str, saver: Saver, tool_call_id: str | None) -> object:
    result: object = saver.unpack(packed)

    def readdressed(own: ToolMessage) -> ToolMessage:
        return own.model_copy(update={"tool_call_id": tool_call_id, "id": None})

    for event in call.events:
        if event["type"] == "requested" or event["type"] == "replayed":
            old = event.get("tool_call_id")
            if tool_call_id is not None and old != tool_call_id:
                result = map_messages(result, old, readdressed)
    return result
