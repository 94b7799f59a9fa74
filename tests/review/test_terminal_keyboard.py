"""A person at a pseudo-terminal."""

import json
import os
import re
import shlex
import sys
import time
from pathlib import Path

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from support.harness import Shop, asking, build, call
from support.screen import Screen

from langgraph_approvals._review.terminal import keyboard
from langgraph_approvals.inbox import Inbox

pytestmark = pytest.mark.slow

MAILER = Path(__file__).with_name("mailer.py")
DECISION = "Your decision: "
WHY = "Why? (optional): "
UP, LEFT = "\x1b[A", "\x1b[D"
AS_FOUND = "MODES kept\nLEFT nothing"
START = ("Press Enter", "\n")
POSTAGE = [("speed (slow or fast): ", "slow\n"), ("sender: fill it in? [y/N]: ", "\n")]
REVIEW = [sys.executable, "-m", "langgraph_approvals._cli", "review", "--by", "ana"]


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("APPROVALS_DB", raising=False)


def mailer(how="sync", **env):
    return Screen([sys.executable, MAILER, how], **env)


def sent(output):
    return [json.loads(each) for each in re.findall("SENT (.*)", output)]


def heard(output):
    return json.loads(re.search("HEARD (.*)", output)[1])


def pasted(text):
    """As most terminals send a paste, once a program has asked them to mark it."""
    return f"\x1b[200~{text}\x1b[201~".replace("\n", "\r")


@pytest.mark.parametrize("how", ["sync", "async"])
def test_keys_from_before_a_question_do_not_answer_it_or_reach_the_shell(how):
    os.mkfifo("hold")
    with mailer(how, HOLD="hold") as screen:
        screen.converse(("Press Enter", "\nr\n\na"), (DECISION, "\n"), ("Type one of", ""))
        for typed_while_the_tool_runs in ("r\n\nr", "make clean\nmake"):
            screen.converse((DECISION, "a\n"), *POSTAGE, ("Busy\n", typed_while_the_tool_runs))
            screen.expect(typed_while_the_tool_runs)
            Path("hold").write_text("")
        output = screen.finish()
    assert [to["city"] for to, *_ in sent(output)] == ["Lima", "Quito"]
    assert AS_FOUND in output
    assert screen.raw.count(b"\a") == 2  # once for each request, and not for each field


def test_somebody_who_is_still_typing_is_not_asked_until_they_pause():
    with mailer("sync-in-a-loop") as screen:
        screen.converse(("Press Enter", "\nI had a pi"), ("[q]uit", ""))
        for key in "zza\n":
            time.sleep(0.1)  # a typist's pace
            screen.type(key)
        screen.converse((DECISION, "\x04"))
        output = screen.finish()
    assert f"{DECISION.strip()}\nNot decided: 2 requests" in re.sub(" +\n", "\n", output)


@pytest.mark.parametrize("how", ["sync", "async"])
def test_a_reason_can_be_corrected_and_pasted(how):
    reason = "Wrong account, señor. Check with:\n\tmake report\n" + "and ask again. " * 400 + "END"
    with mailer(how) as screen:
        screen.converse(START, (DECISION, "r\r"), (WHY, f"{UP}to mch{LEFT}{LEFT}u\x01\x1bfo\r"))
        screen.converse((DECISION, f"{UP}\r"), ("Type one of", ""), (DECISION, "r\r\n"))
        # Not every terminal marks a paste.
        screen.converse((WHY, pasted(reason) if how == "sync" else reason.replace("\n", "\r")))
        screen.converse(("END", "\r"))
        output = screen.finish()
    first, second = heard(output)
    assert "too much" in first and "\x1b" not in first
    assert reason in second
    assert AS_FOUND in output


def test_no_paste_decides_anything():
    inbox = Inbox("sqlite:///approvals.db")
    graph = inbox.attach(build("toolnode", [Shop().tool()], InMemorySaver()), name="shop")
    graph.invoke(asking(call("A")), {"configurable": {"thread_id": "1"}})
    pastes = [pasted("a\n"), "a\ra\r", pasted("a\x1b[201~\n")]
    with inbox, Screen(REVIEW) as screen:
        for paste in pastes:
            screen.converse((DECISION, paste), ("a\n", "typed on"), ("typed on", "\r"))
            screen.expect("Type one of")
        screen.converse((DECISION, "r\r"), (WHY, pasted("One.\nTwo.\n") + "\r"))
        screen.finish()
        [decided] = [each for each in inbox.history()[0].events if each.type == "decided"]
    assert decided.data["decision"] == {"type": "reject", "message": "One.\nTwo."}
    assert b"\x1b[?2004h" in screen.raw and screen.raw.count(b"\a") == 1


@pytest.mark.parametrize("how", ["sync", "async"])
@pytest.mark.parametrize("by_signal", [False, True])
def test_ctrl_c_leaves_the_requests_waiting(how, by_signal):
    with mailer(how) as screen:
        screen.converse(START, (DECISION, "a\n"), (POSTAGE[0][0], "sl"), ("sl", ""))
        if by_signal:
            screen.interrupt()
        else:
            screen.type("\x03")
        output = screen.finish()
    assert "WAITING 2" in output and AS_FOUND in output
    assert "SENT" not in output and "Traceback" not in output


@pytest.mark.parametrize("while_drawing", [False, True])
def test_with_output_in_a_log_typing_shows_and_a_closed_window_decides_nothing(while_drawing):
    with open("log", "w") as log, mailer(log=log) as screen:
        screen.converse(("", "\n"), (DECISION, "r\n"))
        screen.expect(WHY, anywhere=True)  # the first question has left the screen for the log
        screen.converse(("", "half a thought"), ("thought", ""))
        if while_drawing:
            screen.freeze()
            screen.type("s")
            time.sleep(0.5)  # for the program to reach the write that shows this key
        screen.close_window()
        assert screen.process.wait(60) == 0
    logged = Path("log").read_text()
    assert f"{DECISION}r\n" in logged and "WAITING 2" in logged
    assert not re.search("\x1b|\a|Traceback|Warning", logged), logged


def test_a_closed_window_leaves_nothing_to_write_at_exit(monkeypatch, capsys):
    window, device = os.openpty()
    with open(device) as keys:
        monkeypatch.setattr(sys, "stdin", keys)
        screen = keyboard._screen()
        os.close(window)
        screen.write("too late")
        with pytest.raises(OSError):
            screen.flush()
        screen.stdout.close()  # Python 3.13 does this at exit, and prints what it raises


def test_objects_have_fields_and_long_text_has_the_editor():
    Path("my editor.py").write_text(
        "import pathlib, sys\n"
        "file = pathlib.Path(sys.argv[1])\n"
        "old, new = input('Replace: ').split()\n"
        "file.write_text(file.read_text().rstrip().replace(old, new) + '\\n')\n"
    )
    keep_the_addresses = [("to.city [", "\n"), ("to.floor [", "\n"), ("field by field?", "\n")]
    with mailer(EDITOR=shlex.join([sys.executable, "my editor.py"])) as screen:
        screen.converse(START, (DECISION, "e\n"), *keep_the_addresses, ("copies [", "!\n"))
        screen.converse(("Replace", "Cusco Puno\n"), ("editor?", "y\n"), ("Replace", "Ana idiot\n"))
        screen.expect("that is rude")
        screen.converse(
            (DECISION, "e\n"),
            ('to.city ["Lima"]', "Ica\n"),
            ("to.floor [1]", "2,5\n"),
            ("to.floor [1]", "2\n"),
            ("field by field?", "y\n"),
            ('copies.0.city ["Cusco"]', "Tacna\n"),
            ("copies.0.floor [0]", "\n"),
            ("editor?", "y\n"),
            ("Replace", "idiot Bo\n"),  # the refused text is still there
            ("+ Dear Bo,", ""),
            ("| DEAR BO,", ""),
            ("as edited?", "m\n"),
            (POSTAGE[0][0], "soon\n"),
            (POSTAGE[0][0], "fast\n"),
            (POSTAGE[1][0], "y\n"),
            ("sender.city (string)", "\n"),
            ("sender.city (string)", "Nazca\n"),
            ("sender.floor", "\n"),
            ("Your message", "thanks\n"),
            (DECISION, "q\n"),
        )
        output = screen.finish()
    postage = {"speed": "fast", "sender": {"city": "Nazca", "floor": 0}}
    assert sent(output) == [[{"city": "Ica", "floor": 2}, ["Tacna"], "Dear Bo,\nhello", postage]]


@pytest.mark.parametrize(("editor", "said"), [("false", "with an error"), ("nosuch", "$EDITOR")])
def test_an_editor_that_fails_changes_nothing(editor, said):
    with mailer(EDITOR=editor) as screen:
        screen.converse(START, (DECISION, "e\n"), ("to.city", "\n"), ("to.floor", "\n"))
        screen.converse(("by field?", "\n"), ("copies [", "\n"), ("editor?", "y\n"), (said, ""))
        screen.converse(("body [", "\n"), ("That changes nothing", ""), (DECISION, "q\n"))
        assert "WAITING 2" in screen.finish()


def test_review_takes_the_reviewer_to_the_request_that_replaces_an_edit():
    shop = Shop()
    tool = shop.tool(details=lambda amount: {"fee": amount * 11})
    with Inbox("sqlite:///approvals.db") as inbox:
        graph = inbox.attach(build("toolnode", [tool], InMemorySaver()), name="shop")
        for order in "AB":
            graph.invoke(asking(call(order)), {"configurable": {"thread_id": order}})
        with Screen(REVIEW) as screen:
            for order, amount, said in [("X", "", "not eligible"), ("", "7", "Fee  77")]:
                screen.converse((DECISION, "e\n"), ("order_id [", f"{order}\n"))
                screen.converse(("amount [", f"{amount}\n"), ("as edited?", "y\n"))
                screen.expect("Waiting a moment")
                inbox.resume_ready()
                screen.converse(("has come back", ""), (said, ""))
            assert shop.effects == []
            screen.converse((DECISION, "a\n"), ("Order ID  B", ""), (DECISION, "s\n"))
            assert "1 still waiting" in screen.finish()
        inbox.resume_ready()
    assert (shop.effects, shop.amounts) == (["A"], [7])


def test_review_with_the_application_shows_an_edit_at_once():
    Path("app.py").write_text(
        "from langgraph.checkpoint.memory import InMemorySaver\n"
        "from support.harness import Shop, asking, build, call\n"
        "from langgraph_approvals.inbox import Inbox\n"
        "tool = Shop().tool(details=lambda amount: {'fee': amount * 11})\n"
        "inbox = Inbox('sqlite:///own.db')\n"
        "graph = inbox.attach(build('toolnode', [tool], InMemorySaver()), name='shop')\n"
        "graph.invoke(asking(call('A')), {'configurable': {'thread_id': '1'}})\n"
    )
    with Screen([*REVIEW, "app:inbox"], PYTHONPATH=":".join(sys.path)) as screen:
        screen.converse((DECISION, "e\n"), ("order_id [", "X\n"), ("amount [", "\n"))
        screen.converse(("not eligible", ""), (DECISION, "e\n"), ("order_id [", "\n"))
        screen.converse(("amount [", "7\n"), ("Fee  77", ""), ("as edited?", "y\n"))
        assert "You decided 1 request. None waits." in screen.finish()
