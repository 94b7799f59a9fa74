"""An inbox with a prune and an erasure that answer with products, as stored since 0.3.0."""

from datetime import timedelta

from stored_plans import opened, say


def refund(shop, thread_id):
    [request] = say(shop.graph, thread_id, f"refund {thread_id}")
    shop.inbox.decide(request.id, "approve", by="ana")
    shop.inbox.resume_ready()


def write(folder):
    folder.mkdir()
    with opened(folder) as shop:
        refund(shop, "pruned")
        shop.inbox.prune(older_than=timedelta(0))
        refund(shop, "forgotten")
        shop.inbox.forget(thread_id="forgotten", by="ana")
        refund(shop, "whole")
        anchor = shop.inbox.verify_audit().anchor
    (folder / "anchor.txt").write_text(anchor + "\n", encoding="utf-8")
