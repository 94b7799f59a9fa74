"""The scripted model of the web chat. All that it says of a return, it has from the tools."""

import json
import re

from langgraph_approvals.testing import ScriptedModel, tool_call

# In English, and in Spanish.
REPLIES = {
    "help": (
        "I can look up an order, or start a return. What is the order's number?",
        "Puedo consultar un pedido o iniciar una devolución. ¿Cuál es el número del pedido?",
    ),
    "thanks": ("You're welcome!", "¡De nada!"),
    "not found": ("I cannot find order {order}.", "No encuentro el pedido {order}."),
    "shipped": ("Order {order} is on its way.", "El pedido {order} está en camino."),
    "delivered": ("Order {order} was delivered.", "El pedido {order} ya fue entregado."),
    "sent": (
        "The return of order {order} is with our team for review. I'll write here as soon as "
        "they decide. Anything else meanwhile?",
        "Nuestro equipo está revisando la devolución del pedido {order}. Te escribo aquí en "
        "cuanto decidan. ¿Algo más mientras tanto?",
    ),
    "not sent": ("I cannot create the return: {why}.", "No puedo crear la devolución ({why})."),
    "none": ("You have no open return.", "No tienes ninguna devolución en curso."),
    "which": ("Which order do you mean: {order}?", "¿A qué pedido te refieres: {order}?"),
    "pending": (
        "The return of order {order} is still waiting for review.",
        "La devolución del pedido {order} sigue en revisión.",
    ),
    "approved": (
        "The return of order {order} is approved, and has not been created yet.",
        "La devolución del pedido {order} está aprobada, y aún no se ha creado.",
    ),
    "succeeded": (
        "Good news: I created the return for order {order}. The reason on record is “{reason}”.",
        "Buenas noticias: creé la devolución del pedido {order}. El motivo es «{reason}».",
    ),
    "rejected": (
        "Sorry, the return for order {order} was rejected. {why}",
        "Lo siento, la devolución del pedido {order} fue rechazada. {why}",
    ),
    "responded": ("Our team says: {why}", "Nuestro equipo responde: {why}"),
    "cancelled": (
        "The return of order {order} is withdrawn. {why}",
        "La devolución del pedido {order} queda retirada. {why}",
    ),
    "too late": (
        "It is too late to withdraw that return.",
        "Ya es tarde para retirar esa devolución.",
    ),
    "other": (
        "The return of order {order} did not go as planned: {meaning}",
        "La devolución del pedido {order} no salió como estaba previsto: {meaning}",
    ),
}
ORDER = r"\b[a-z]\d+\b"
SPANISH = r"[¿¡]|\b(quiero|pedido|devol\w+|hola|gracias|novedad\w*|olv[ií]d\w+|dónde|mi|ya no)\b"
WITHDRAW = r"never ?mind|withdraw|cancel|forget|changed my mind|keep it|olv[ií]d|retir|ya no quiero"
NEWS = r"news|update|status|heard|novedad|noticia|estado|c[oó]mo va"
RETURN = r"return|refund|send .*back|devol|devuel|reembols"


def is_notice(message):
    return message.type == "human" and "approval" in message.response_metadata


def reply(messages):
    said = [each.text for each in messages if each.type == "human" and not is_notice(each)]
    text, last = said[-1], messages[-1]
    opening = next(each for each in reversed(messages) if each.type == "human")

    def has(pattern, words=text):
        return re.search(pattern, words, re.IGNORECASE)

    def say(what, **facts):
        return REPLIES[what][bool(has(SPANISH))].format(**{"order": order, **facts}).strip()

    order = (found := has(ORDER)) and found[0].upper()
    if is_notice(last):
        request_id = last.response_metadata["approval"]["request_id"]
        return tool_call("look_up_requests", request_id=request_id)
    if last.type == "human":
        if has(WITHDRAW) or (has(NEWS) and (has(RETURN) or not order)):
            return tool_call("look_up_requests")
        if order:
            return tool_call("get_order", order_id=order)
        return say("thanks" if has("thank|gracias") else "help")

    if last.name == "get_order":
        status = json.loads(last.text)["status"]
        # "I want to return something", and then only the number.
        asked_before = len(said) > 1 and has(RETURN, said[-2]) and not has(ORDER, said[-2])
        if status == "not found" or not (has(RETURN) or asked_before):
            return say(status)
        reason = text.partition(",")[2].strip() or text
        return tool_call("create_return", order_id=order, reason=reason)
    if last.name == "create_return":
        if last.response_metadata["approval"]["status"] == "pending":
            return say("sent")
        return say("not sent", why=last.text.removeprefix("create_return did not run: "))
    if last.name == "withdraw_request":
        if last.status == "error":
            return say("too late")
        [call] = messages[-2].tool_calls
        return tool_call("look_up_requests", request_id=call["args"]["request_id"])

    requests = json.loads(last.text)["requests"]
    if not is_notice(opening):
        requests = [each for each in requests if order in (None, each["args"]["order_id"])]
        waiting = [each for each in requests if each["status"] in ("pending", "approved")]
        if has(WITHDRAW) and len(waiting) > 1:
            return say("which", order=", ".join(each["args"]["order_id"] for each in waiting))
        if has(WITHDRAW) and waiting:
            return tool_call("withdraw_request", request_id=waiting[0]["request_id"])
        requests = waiting or requests[:1]
        if has(WITHDRAW) and requests and requests[0]["status"] in ("running", "succeeded"):
            return say("too late")
    return " ".join(say(**news(each)) for each in requests) or say("none")


def news(request):
    """What to say of one entry of `look_up_requests`."""
    status, meaning = request["status"].replace("running", "approved"), request["meaning"]
    facts = request.get("args_as_a_reviewer_edited_them", request["args"])
    why = re.search(r"(?s)(?:Reason|instead): (.*)", meaning)
    return {
        "what": status if status in REPLIES else "other",
        "order": facts["order_id"],
        "reason": facts["reason"],
        "why": why[1] if why else "",
        "meaning": meaning,
    }


chat_stand_in = ScriptedModel(reply)
