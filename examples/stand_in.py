"""A scripted model for returns_agent.py, so that it runs with no API key.

It knows none of the shop's rules: what it says follows from what the tools returned.
"""

import json
import re

from langgraph_approvals.testing import ScriptedModel, tool_call

# In Spanish, and in English.
REPLIES = {
    "no order": ("¿Cuál es el número de tu pedido?", "What is your order number?"),
    "not found": ("No encuentro el pedido {order}.", "I cannot find order {order}."),
    "shipped": ("El pedido {order} está en camino.", "Order {order} is on its way."),
    "delivered": ("El pedido {order} ya fue entregado.", "Order {order} was delivered."),
    "succeeded": (
        "Listo: creé la devolución del pedido {order}.",
        "Done: I created the return for order {order}.",
    ),
    "rejected": (
        "Lo siento, la devolución del pedido {order} fue rechazada.",
        "Sorry, the return for order {order} was rejected.",
    ),
    "responded": ("Nuestro equipo responde: {result}", "Our team says: {result}"),
    "not done": (
        "No puedo crear la devolución ({result}).",
        "I cannot create the return: {result}.",
    ),
}


def reply(messages):
    text = next(message.text for message in reversed(messages) if message.type == "human")
    last = messages[-1]
    found = re.search(r"(?i)\b[a-z]*\d+\b", text)
    order = found and found[0].upper()

    def say(what):
        english = re.search(r"(?i)\b(return|order|my|the|where|hello|please|is)\b", text)
        return REPLIES.get(what, REPLIES["not done"])[bool(english)].format(
            order=order, result=last.text.removeprefix("create_return did not run: ")
        )

    if last.type == "human":
        return tool_call("get_order", order_id=order) if order else say("no order")
    if last.name == "create_return":
        return say(last.response_metadata["approval"]["status"])
    status = json.loads(last.text)["status"]
    if status == "not found" or not re.search(r"(?i)devol|devuel|reembols|return|refund", text):
        return say(status)
    return tool_call("create_return", order_id=order, reason=text.partition(",")[2].strip() or text)


stand_in = ScriptedModel(reply)
