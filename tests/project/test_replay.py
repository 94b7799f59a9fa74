import gzip
import json
import runpy
import sys
from pathlib import Path

import pytest

from langgraph_approvals._gate import replies

SCRIPT = str(Path(__file__).parents[2] / "benchmarks" / "replay.py")


def step(name, result, **args):
    function = {"name": name, "arguments": json.dumps(args)}
    call = {"id": "reused", "type": "function", "function": function}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "reused", "name": name, "content": result},
    ]


TRAJECTORY = [
    {"role": "system", "content": "You sell trips."},
    {"role": "user", "content": "Book the ferry."},
    *step("book_trip", "Error: no such card", card="old"),
    *step("get_cards", ""),
    *step("book_trip", "booked", card="new"),
    {"role": "assistant", "content": "Done."},
    {"role": "user", "content": "And once more."},
    *step("book_trip", "booked again", card="new"),
]


@pytest.fixture
def replay(tmp_path, monkeypatch, capsys):
    def replay(content):
        path = tmp_path / "runs.json.gz"
        path.write_bytes(gzip.compress(json.dumps(content).encode()))
        monkeypatch.setattr(sys, "argv", [SCRIPT, str(path), "--conversation=4"])
        with pytest.raises(SystemExit) as ended:
            runpy.run_path(SCRIPT, run_name="__main__")
        rows = capsys.readouterr().out.splitlines()[2:]
        return ended.value.code, [int(row.split("|")[2]) for row in rows]

    return replay


def test_a_replay_counts_the_questions(replay):
    assert replay([{"traj": TRAJECTORY}]) == (0, [1, 1, 1, 3, 2, 1, 2, 3])


def test_a_replay_fails_if_the_gate_changes_a_result(replay, monkeypatch):
    monkeypatch.setattr(replies, "note", lambda call, request: "approved!")
    status, counts = replay([{"traj": TRAJECTORY}])
    assert (status, counts[2]) == (1, 0)


@pytest.mark.parametrize("content", [{"a": 1}, [{"traj": TRAJECTORY[:3]}]])
def test_a_replay_refuses_another_kind_of_file(replay, content):
    assert replay(content) == (2, [])
