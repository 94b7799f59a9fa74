"""What a step redacts stays out of other requests."""

from support.deploys import one_node
from support.harness import call, only

from langgraph_approvals import Step, approval_plan, pending, requires_approval


@requires_approval(redact=["card"])
def credit(order_id: str, card: str) -> str:
    """Credit a card."""
    return f"credited {card}"


@approval_plan
def undo(order_id: str, card: str) -> list[Step]:
    """Undo an order."""
    return [Step(credit, {"order_id": order_id, "card": card})]


@only("memory")
def test_a_later_requests_conversation_masks_what_a_step_redacts(start, shop):
    thread = start(undo, shop.tool(conversation=9))
    thread.ask(call("A-17", name="undo", card="4111222"), call("B"))
    [request] = pending(thread.answer("approve"))
    said = " ".join(each.text for each in request.conversation)
    assert "credited [redacted]" in said
    assert "A-17" in said
    assert "4111222" not in said


@only("memory")
def test_a_plan_that_code_calls_leaves_no_secret_in_a_note(backend):
    @requires_approval(redact=["iban"])
    def pay(iban: str) -> str:
        """Pay."""
        return "done"

    @approval_plan
    def pay_out(iban: str) -> list[Step]:
        """Pay out."""
        return [Step(pay, {"iban": iban})]

    def node(state):
        pay_out.invoke({"iban": "DE89370400440532013000"})

    one_node(node, backend).invoke({"messages": []})
    assert "DE89" not in repr([each.pending_writes for each in backend.saver.list(None)])
