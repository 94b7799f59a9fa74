"""A resume that a worker of 0.1.0 began, and did not see through, is finished by today's."""

import json
import time

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver
from sqlalchemy import text
from stored_graphs import config, graphs
from test_stored_migration import folder, migrated, old  # noqa: F401

from langgraph_approvals._langgraph.leased_graph import unleased


@pytest.mark.parametrize("had_run", [False, True])
def test_the_effect_runs_once_and_the_reply_is_told(old, folder, had_run):  # noqa: F811
    effects, heard, where = [], [], config("decided")
    with SqliteSaver.from_conn_string(f"{folder}/checkpoints.db") as saver:
        plain = graphs(saver, effects)["toolnode"]
        paused = plain.get_state(where)
        resume = {
            "token": "a" * 32,
            "checkpoint_id": paused.config["configurable"]["checkpoint_id"],
            "requests": [paused.interrupts[0].id],
            "is_async": False,
            "unreported": 1,
        }
        claim = "SET owner = 'gone', leased_until = :until, resume = :resume"
        with old.begin() as connection:
            values = {"until": int(time.time() - 1) * 10**6, "resume": json.dumps(resume)}
            update = text(f"UPDATE approvals_wakes {claim} WHERE thread_id = 'decided'")
            assert connection.execute(update, values).rowcount == 1
        with migrated(old) as inbox:
            graph = inbox.attach(plain, name="shop", on_resumed=heard.append)
            if had_run:
                unleased(graph).invoke(None, {**where, "metadata": {"approvals_resume": "a" * 32}})
            assert inbox.resume_ready() == (not had_run)
            assert inbox.resume_ready() == 0
    assert effects == [("D", "4111", 3)]
    assert [(each.reply, each.requests[0].status) for each in heard] == [("done", "succeeded")]
