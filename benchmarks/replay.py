"""Play recorded conversations of a real model through a gated agent, and approve everything.

PATH is a JSON file, perhaps gzipped, from `historical_trajectories` of Sierra's τ-bench
(github.com/sierra-research/tau-bench, MIT licence). The model and the tools give what was
recorded. The graph, the checkpointer and the gate are real.

The first pass has no rule, and each transcript must equal the recorded one. The second has a rule
that tries the call first: it refuses a call whose recorded result is an error, as a dry run would.
"""

import argparse
import gzip
import json
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command

from langgraph_approvals import ApprovalRequest, Refused, pending, requires_approval

WRITES = ("book_", "cancel_", "send_", "update_")
ANY_ARGUMENTS = {"type": "object", "properties": {}, "additionalProperties": True}


@dataclass
class Replay:
    """One conversation. Everything goes by position, since the model reuses its call ids."""

    recorded: list[BaseMessage]
    conversation: int
    tries_first: bool
    asked: list[ApprovalRequest] = field(default_factory=list)
    effects: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
    transcript: list[BaseMessage] = field(default_factory=list)
    _at: int = 0

    def play(self) -> "Replay":
        names = {call["name"] for each in self.recorded for call in calls_of(each)}
        builder = StateGraph(MessagesState)
        builder.add_node("model", self._model)
        builder.add_node("tools", ToolNode([self._tool(name) for name in sorted(names)]))
        builder.add_conditional_edges(START, self._next).add_conditional_edges("tools", self._next)
        builder.add_conditional_edges("model", tools_condition)
        graph = builder.compile(checkpointer=InMemorySaver())
        config: Any = {"configurable": {"thread_id": "1"}, "recursion_limit": 1_000}
        while len(self.transcript) < len(self.recorded):
            said = self.recorded[len(self.transcript)].model_copy()
            state = graph.invoke({"messages": [said]}, config)
            while requests := pending(state):
                self.asked += requests
                state = graph.invoke(Command(resume={r.id: "approve" for r in requests}), config)
            self.transcript = state["messages"]
        return self

    def _next(self, state: MessagesState) -> str:
        coming = self.recorded[len(state["messages"]) :]
        return "model" if coming and coming[0].type == "ai" else END

    def _model(self, state: MessagesState) -> dict[str, list[BaseMessage]]:
        self._at = len(state["messages"])
        return {"messages": [self.recorded[self._at].model_copy(deep=True)]}

    def _result(self) -> str:
        return self.recorded[self._at + 1].text

    def _dry_run(self) -> None:
        if self.tries_first and is_error(result := self._result()):
            raise Refused(result)

    def _tool(self, name: str) -> BaseTool:
        def run(**args: Any) -> str:
            if name.startswith(WRITES):
                self.effects.append((name, args))
            return self._result()

        tool = StructuredTool(name=name, description=name, func=run, args_schema=ANY_ARGUMENTS)
        if not name.startswith(WRITES):
            return tool
        return requires_approval(tool, validate=self._dry_run, conversation=self.conversation)

    def is_faithful(self) -> bool:
        """Whether all is as recorded, and each call that writes was asked about and ran once."""
        due, refused = [], set()
        for at, message in enumerate(self.recorded):
            for call in calls_of(message):
                if not call["name"].startswith(WRITES):
                    continue
                if self.tries_first and is_error(self.recorded[at + 1].text):
                    refused.add(at + 1)
                else:
                    due.append((call["name"], call["args"]))
        pairs = enumerate(zip(self.recorded, self.transcript, strict=True))
        is_same = all(
            old.text in new.text if at in refused else plain(old) == plain(new)
            for at, (old, new) in pairs
        )
        return is_same and due == self.effects == [(r.name, r.args) for r in self.asked]


def calls_of(message: BaseMessage) -> list[Any]:
    return getattr(message, "tool_calls", [])


def is_error(result: str) -> bool:
    return result.startswith("Error")


def plain(message: BaseMessage) -> object:
    """What a model is sent of a message."""
    more = (getattr(message, name, None) for name in ("name", "tool_call_id", "status"))
    return message.type, message.content, calls_of(message), *more


def load(path: Path) -> list[list[BaseMessage]]:
    raw = path.read_bytes()
    runs = json.loads(gzip.decompress(raw) if raw.startswith(b"\x1f\x8b") else raw)
    found = [
        convert_to_messages([{**each, "content": each["content"] or ""} for each in run["traj"]])
        for run in runs
    ]
    for messages in found:
        for message, after in zip(messages, [*messages[1:], None], strict=True):
            if (calls := calls_of(message)) and (calls[1:] or not after or after.type != "tool"):
                raise ValueError("a message must make one call at most, with its result next")
    return found


def reuses_ids(messages: list[BaseMessage]) -> bool:
    ids = [call["id"] for each in messages for call in calls_of(each)]
    return len(set(ids)) < len(ids)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("path", type=Path, metavar="PATH")
    parser.add_argument("--conversation", type=int, default=10, help="messages to keep (10)")
    options = parser.parse_args()
    try:
        recorded = load(options.path)
    except (OSError, EOFError, ValueError, LookupError, TypeError) as error:
        parser.error(f"{options.path} is not a file of τ-bench's trajectories: {error!r}")
    most = options.conversation
    first, second = (
        [Replay(each, most, rule).play() for each in recorded] for rule in (False, True)
    )
    asked, left = ([r for each in replays for r in each.asked] for replays in (first, second))
    total = len(recorded)
    rows = {
        "Conversations": total,
        "Conversations that reuse a tool call's id": sum(map(reuses_ids, recorded)),
        "Transcripts equal to the recorded one": sum(each.is_faithful() for each in first),
        "Questions, with no rule": len(asked),
        "Questions, with a rule that tries the call first": len(left),
        "Questions that the rule spares": len(asked) - len(left),
    }
    for count in sorted({*(each for each in (2, 4, 6) if each < most), most}):
        heard = (any(m.role == "user" for m in r.conversation[-count:]) for r in asked)
        rows[f"Questions with the customer's words among the last {count} messages"] = sum(heard)
    print("| | Count |\n|---|---|")
    print(*(f"| {name} | {count} |" for name, count in rows.items()), sep="\n")
    wrong = [n for n in range(total) if not (first[n].is_faithful() and second[n].is_faithful())]
    if wrong:
        print(f"These conversations, counted from 0, went differently: {wrong}", file=sys.stderr)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
