"""Running a claimed effect, and recording what came of it."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from langchain_core.messages import ToolMessage
from langgraph.errors import GraphDrained, GraphInterrupt, ParentCommand, is_invalid_resume
from langgraph.types import Command

from .. import _clock, _observing
from .._executors import with_own_threads
from .._flow import Flow, Step, sleep
from .._langgraph.scope import Scope, with_config
from .._langgraph.task import Task
from .._ledger.heartbeat import beating
from .._ledger.record import LostRace, Record
from .._model.errors import ApprovalError
from .._model.state import RequestState
from .._model.text import clipped
from .._tools.arguments import Arguments
from .._tools.call import Call
from . import replies
from .questions import Questions

logger = logging.getLogger("langgraph_approvals")

_OWN_TASK = "__task__"  # in a stored command, since a fork gives the task a new name
FROM_GATE = "_approvals_from_gate"
_SUMMARY = 1_000
_RECORD_WAITS = (0.05, 0.25, 1.0, 2.0)


@dataclass(frozen=True, kw_only=True)
class Approval:
    """The approval under which an effect is running.

    Attributes:
        request_id: The request that was approved.
        idempotency_key: The same for every attempt at this call. Pass it to outside services.
        by: Who approved. `None` if the approval was automatic, or named nobody.
        data: What the reviewer added, as an instance of the `response_schema`.
    """

    request_id: str
    idempotency_key: str
    by: str | None = None
    data: Any = None


_current: ContextVar[Approval | None] = ContextVar("approval", default=None)


@contextmanager
def _under(approval: Approval) -> Iterator[None]:
    token = _current.set(approval)
    try:
        yield
    finally:
        _current.reset(token)


def current_approval() -> Approval:
    """Inside a gated tool's body, the approval under which it runs.

    Raises:
        ApprovalError: No effect is running here.
    """
    if (approval := _current.get()) is None:
        raise ApprovalError(
            "current_approval() works only inside the body of a gated tool, while it runs."
        )
    return approval


class FromEffect(Exception):
    """Carries the effect's own exception past the gate's error handling."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def handed_off(command: Command[Any], task: Task) -> FromEffect:
    return FromEffect(ParentCommand(readdressed(command, _OWN_TASK, task.ns)))


def readdressed(command: Command[Any], old: str, new: str) -> Command[Any]:
    return replace(command, graph=new) if command.graph == old else command


@dataclass(frozen=True, slots=True)
class Attempt:
    """One start of an effect, whose claim is on record."""

    call: Call
    task: Task
    record: Record
    questions: Questions
    request: RequestState
    scope: Scope
    claim: str

    def run(self, arguments: Arguments, injected: dict[str, Any], data: Any) -> Flow[Any]:
        with beating(self.record, self.claim):
            try:
                result = yield self._step(arguments, injected, data)
            except GraphInterrupt as pause:
                self.scope.pause(pause.args[0])
                yield from self._paused()
                raise self.task.show(self.scope.interrupts) from None
            except ParentCommand as handoff:  # a sub-agent's way of returning
                command = readdressed(handoff.args[0], self.scope.ns, _OWN_TASK)
                yield from self._finish("succeeded", result=self._pack(command), raised=True)
                raise handed_off(command, self.task) from None
            except Exception as error:
                # A gate further in has stopped, and goes on when this effect is entered again.
                from_gate = self.scope.has_paused and FROM_GATE in vars(error)
                if from_gate or is_invalid_resume(error) or isinstance(error, GraphDrained):
                    yield from self._paused()
                    self.task.show(self.scope.interrupts)
                    raise
                text = self.questions.scrub(f"{type(error).__name__}: {error}")
                yield from self._finish("failed", error=clipped(text, _SUMMARY))
                raise FromEffect(error) from None
            except (asyncio.CancelledError, KeyboardInterrupt, SystemExit):
                with suppress(ApprovalError):  # the claim goes silent, which comes to the same
                    yield from self._finish("unknown", patient=False)
                raise
            return (yield from self._returned(result))

    def _step(self, arguments: Arguments, injected: dict[str, Any], data: Any) -> Step:
        assert self.call.effect
        assert self.request.decided
        config = self.scope.config()
        step = self.call.effect(
            with_config({**arguments.supplied, **injected}, config),
            with_config(arguments.parsed, config),
            config,
        )
        if self.call.in_thread:
            step = Step(step.run, partial(with_own_threads, step.arun))
        approval = Approval(
            request_id=self.request.id,
            idempotency_key=self.record.call,
            by=self.request.decided.get("by"),
            data=data,
        )
        return _observing.observed(step.within(lambda: _under(approval)), self.request)

    def _returned(self, result: Any) -> Flow[Any]:
        call = self.call
        own = replies.own_message(result, call.tool_call_id)
        status = "failed" if own is not None and own.status == "error" else "succeeded"
        summary = _summary(result if own is None else own)
        original = self.record.state.requests[0].asked["args"]
        note = None if call.for_customer else replies.edit_note(self.request, original)
        mark = {"request_id": self.request.id, "status": status}
        result = replies.stamped(result, call.tool_call_id, mark, note)
        field, text = (
            ("summary", summary)
            if status == "succeeded"
            else ("error", self.questions.scrub(summary))
        )
        words: dict[str, Any] = {field: clipped(text, _SUMMARY)}
        yield from self._finish(status, result=self._pack(result), **words)
        return result

    def _pack(self, result: Any) -> str | None:
        try:
            return self.task.saver.pack(result)
        except Exception as error:
            logger.warning(
                "The checkpointer cannot serialize the result of %s (%s). A replay will be told "
                "that it ran, without the result.",
                self.call.name,
                type(error).__name__,
            )
            return None

    def _paused(self) -> Flow[None]:
        return self._finish("paused", nested=self.scope.packed(), ns=self.scope.ns)

    def _finish(self, kind: str, *, patient: bool = True, **fields: Any) -> Flow[None]:
        """Record the outcome, trying hard: without it, a person has to find out what happened."""
        record, remaining, unsure = self.record, list(_RECORD_WAITS if patient else ()), False
        while True:
            try:
                if unsure:
                    yield from record.reload()
                overtaken = self._stage(kind, fields)
                yield from record.commit()
            except LostRace:
                unsure = False
            except Exception as error:
                if not remaining:
                    raise ApprovalError(
                        f"{self.call.name} ran, but the ledger could not record its outcome "
                        f"({type(error).__name__}). It will not run again unasked. Resume the "
                        "thread when the store is back, and a person is asked what happened."
                    ) from error
                unsure = True
                yield from sleep(remaining.pop(0))
            else:
                break
        if overtaken:
            raise ApprovalError(
                f"{self.call.name} ran for so long without a sign of life that another run went "
                f"on without it. This run stops here. See history() for request {self.request.id}."
            )

    def _stage(self, kind: str, fields: dict[str, Any]) -> bool:
        """Stage the outcome. True if another run has taken the thread further meanwhile."""
        record = self.record
        request, newest = record.state.find(self.request.id), record.state.requests[-1]
        assert request
        assert request.started
        if any(e["type"] == kind and e.get("claim") == self.claim for e in request.events):
            return False  # an append that seemed to fail had landed
        if request.started["claim"] != self.claim:  # an idempotent effect was started again
            return True
        overtaken = request.settled is not None or (newest is not request and not newest.is_open)
        if kind == "paused" and overtaken:
            return True
        if kind != "unknown" and newest is not request and newest.is_open:
            record.stage("cancelled", newest, reason="The outcome arrived after all.")
        record.stage(kind, request, claim=self.claim, **fields)
        return overtaken


def new_claim(record: Record, request: RequestState) -> str:
    claim = _clock.new_id()
    record.stage("started", request, claim=claim)
    return claim


def _summary(result: Any) -> str:
    try:
        return str(result.text if isinstance(result, ToolMessage) else result)
    except Exception:
        return type(result).__name__
