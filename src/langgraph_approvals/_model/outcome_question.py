"""The request that asks a person whether an effect happened."""

from datetime import datetime

from . import events
from .event_types import Requested
from .state import RequestState


def outcome_request(
    effect: RequestState, request_id: str, now: datetime, checkpoint_id: str | None
) -> Requested:
    asked, final, policy = effect.asked, effect.final, effect.asked.get("policy")
    return events.requested(
        request_id,
        now,
        name=asked["name"],
        thread_id=asked["thread_id"],
        tenant=effect.tenant,
        tool_call_id=asked.get("tool_call_id"),
        position=asked.get("position", 0),
        message_key=asked.get("message_key"),
        details=final.get("details"),
        requested_by=asked.get("requested_by"),
        on_behalf_of=asked.get("on_behalf_of"),
        confirms_own=asked.get("confirms_own"),
        background=asked.get("background"),
        agent=asked.get("agent"),
        conversation=asked.get("conversation"),
        messages_left_out=asked.get("messages_left_out"),
        preview=final.get("preview"),
        original_args=effect.original_args,
        mode="outcome",
        checkpoint_id=checkpoint_id,
        args=final["args"],
        parsed_args=final.get("parsed_args"),
        description=f"Did this happen? {effect.final_description}",
        problem=(
            "The effect started, and its run stopped before the outcome was recorded. Check the "
            "other system. If it happened, respond with the result. If not, reject."
        ),
        allowed_decisions=["reject", "respond"],
        editable=[],
        policy={**policy, "quorum": 1} if policy else None,
        replaces=effect.id,
    )
