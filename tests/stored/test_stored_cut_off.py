"""A call that a release began, and a crash cut off, does not run again."""

import shutil
from pathlib import Path

import pytest
from stored_cut_off import CONFIG, booking, opened

from langgraph_approvals import ApprovalError, pending, run_once


def test_it_is_stopped_without_its_gate_and_asked_about_with_it(tmp_path, later):
    folder = shutil.copytree(Path(__file__).parent / "0.3.0" / "cut_off", tmp_path / "copy")
    booked = []
    book = booking(booked.append)
    with opened(folder, book) as graph, pytest.raises(ApprovalError, match="has lost its gate"):
        graph.invoke(None, CONFIG)
    later(minutes=1)
    with opened(folder, run_once(book)) as graph:
        [question] = pending(graph.invoke(None, CONFIG))
    assert (question.mode, booked) == ("outcome", [])
