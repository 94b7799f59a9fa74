"""What a row of a list shows of its request."""

from langgraph.checkpoint.memory import InMemorySaver
from support.harness import Thread, build, call


def test_a_refused_call_has_its_reason_as_its_title(office):
    graph = build("toolnode", [office.shop.tool(description="Refund {order_id}")], InMemorySaver())
    Thread(office.inbox.attach(graph, name="returns")).ask(call("X"))
    ana, [request] = office.client("ana"), office.inbox.history()
    assert "Refused: order X is not eligible" in ana.words(ana.get("/history"))
    assert "refund(" not in ana.words(ana.get("/history"))
    assert "Refused: order X is not eligible" in ana.words(ana.get(f"/requests/{request.id}"))


def test_a_row_without_a_tag_gives_that_room_to_the_arguments(office, visitor):
    ask = office.agent()
    plain, assigned = ask("A"), ask("B")
    office.inbox.assign(assigned, "bo", by="bo")
    page = visitor("ana")

    def box(id, part):
        return page.locator(f'[data-id="{id}"] {part}').first.bounding_box()

    assert box(plain, ".what")["width"] > box(assigned, ".what")["width"] + 100
    assert box(plain, ".when")["x"] == box(assigned, ".when")["x"]
