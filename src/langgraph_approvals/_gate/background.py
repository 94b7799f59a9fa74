"""A background call's two ways through the gate.

In its thread it is checked and recorded, and gets a receipt where another call would pause. After
the decision a worker sends it through its host again, in a side run that goes on from there.
"""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, Unpack

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.errors import GraphInterrupt

from .._flow import Flow, sleep
from .._langgraph import turn
from .._langgraph.fingerprint import subject_hash
from .._langgraph.hosts import HOSTS, Hosts
from .._langgraph.side_graph import host_input
from .._langgraph.task import Task
from .._ledger.kept_calls import KeptCall, KeptCalls, Listed
from .._ledger.protocol import INBOX_KEY, Attachment, Stopped
from .._ledger.record import Record
from .._model import events
from .._model.background import has_outcome, is_background
from .._model.errors import ApprovalError, Refused
from .._model.event_types import Requested, RequestFields
from .._model.state import CallState, RequestState, fold
from .._model.statuses import Mode
from .._model.values import digest, normalised
from .._tools.arguments import Arguments, Binder
from .._tools.call import Call
from .._tools.signature import BadArguments
from . import failures, notices
from .call_flow import CallFlow
from .effect import FromEffect
from .identity import Identity, turn_at
from .options import Gate
from .questions import Questions

SIDE_RUN = "__approvals_side_run"
"""In `configurable`: the `SideRun` that this code is part of."""

_ON_A_SERVER = (
    "a worker needs the graph's own checkpointer, and the Agent Server does not share that. Leave "
    "`background` out there, so that the call pauses its thread."
)
_FROM_CODE = (
    "code made this call, and a worker could not make it again. Let a ToolNode run it, as "
    "create_agent does. If the graph's nodes do not show that ToolNode, pass it to "
    'attach(..., hosts={"name": tool_node}).'
)
_NOT_FOUND = (
    "a worker could not find its ToolNode again, which is inside a tool or a function. Pass that "
    'ToolNode, or the sub-agent that has it, to attach(..., hosts={"name": sub_agent}).'
)
_NOT_OUTERMOST = "the attached graph runs inside another. Pass the outermost graph to attach()."
_NO_MESSAGES = (
    "the attached graph's input takes no `messages`, so its thread could not be told the outcome. "
    "Add that key, or leave `background` out."
)


def is_for_background(gate: Gate, record: Record) -> bool:
    """A request stays of the kind that it was made as, whatever a deploy has changed."""
    return is_background(record.state) if record.exists else gate.background


def _is_declined(request: RequestState) -> bool:
    by_a_person = request.withdrawn is not None and "by_agent" not in request.withdrawn
    return request.status == "rejected" or by_a_person


class _Recorded(GraphInterrupt):
    """Where another call would pause."""


class _BackgroundQuestions(Questions):
    before_request: Callable[[Arguments], Flow[None]] | None = None

    def request(
        self, mode: Mode, arguments: Arguments, /, **more: Unpack[RequestFields]
    ) -> Flow[Requested]:
        asked = yield from super().request(mode, arguments, **more)
        if self.before_request and mode == "review":
            yield from self.before_request(arguments)
            asked["background"] = True
        return asked


class BackgroundFlow(CallFlow):
    """The call in its thread. One that is refused, or needs nobody, goes the usual way."""

    def advance(self) -> Flow[object]:
        self._kept = KeptCalls(self.task.saver, self.task.thread_id)
        self.questions = _BackgroundQuestions(
            self.gate, self.call, self.task, self.binder, self.identity
        )
        with ExitStack() as self._among_equals:
            try:
                return (yield from super().advance())
            except _Recorded:
                return self._receipt(self.record.state)

    def _step(self) -> Flow[object]:
        record = self.record
        if not is_background(record.state):
            if record.exists:
                self._among_equals.close()
            return (yield from super()._step())
        request = record.state.current
        if request.status == "pending" and request.asked in record.staged:
            return (yield from super()._step())
        if request.is_told:
            return (yield from self._reply(request))
        yield from record.commit()
        raise _Recorded

    def _commit_unless_stopped(self, request: RequestState) -> Flow[None]:
        """A call that needs nobody would pause at a stop, where the next message cancels it."""
        record, arguments = self.record, self.just_asked
        if arguments is None or request.asked not in record.staged:
            return (yield from super()._commit_unless_stopped(request))
        try:
            yield from record.commit()
        except Stopped:
            yield from self._keep(*self._whereabouts(), arguments)
            request.asked["background"] = True
            record.unstage("checked", "started")
            record.stage(events.held, record.state.current)
            yield from record.commit()
            raise _Recorded from None

    def _pause(self, request: RequestState, problem: str | None = None) -> GraphInterrupt:
        return _Recorded() if request.is_background else super()._pause(request, problem)

    def _receipt(self, call: CallState, *, is_repeat: bool = False) -> object:
        assert self.call.tool_call_id is not None
        return notices.receipt(
            call, self.call.tool_call_id, is_repeat=is_repeat, for_customer=self.call.for_customer
        )

    def _check_and_ask(self) -> Flow[object]:
        assert isinstance(self.questions, _BackgroundQuestions)
        self.questions.before_request = partial(self._keep, *self._whereabouts())
        self._among_equals.close()
        with suppress(BadArguments, Refused):  # the usual check says so
            arguments = None if self.too_big else self.binder.fresh()
            if arguments and (earlier := (yield from self._earlier(arguments))):
                return self._receipt(earlier, is_repeat=True)
        return (yield from super()._check_and_ask())

    def _whereabouts(self) -> tuple[Hosts, str, str]:
        """The host's name, and the key for the notice. Raises unless a worker can use both."""
        context, host = self.task.context, self.call.host
        hosts: Hosts | None = context.configurable.get(HOSTS)
        if hosts is None or not hosts.has_checkpointer:
            why = _ON_A_SERVER
        elif not hosts.is_outermost(context.root):
            why = _NOT_OUTERMOST
        elif host is None:
            why = _FROM_CODE
        elif (name := hosts.name_of(host.node, context.loop.nodes)) is None:
            why = _NOT_FOUND
        elif (key := hosts.messages_key(host.messages_key)) is None:
            why = _NO_MESSAGES
        else:
            return hosts, name, key
        raise ApprovalError(
            f"{self.call.name} did not run, and nobody was asked. It has background=True, but {why}"
        )

    def _keep(self, hosts: Hosts, host: str, key: str, arguments: Arguments) -> Flow[None]:
        assert self.call.host
        kept = KeptCall(
            host=host,
            input=host_input(self.call.host, hosts.by_name[host], self.task.context),
            messages_key=key,
            secret=self.identity.secret,
            series=self._series(arguments),
        )
        return self._kept.keep(self._listed(arguments), kept)

    def _listed(self, arguments: Arguments) -> Listed:
        at, secrets = self.record.now().isoformat(), digest(normalised(arguments.secrets))
        return Listed(call=self.record.call, at=at, secrets=secrets)

    # The same call again

    def _series(self, arguments: Arguments) -> str:
        fixed, binder = arguments.fixed, self.binder
        made_up = self.gate.signature.generated & {*(fixed.get("defaulted") or ())}
        values = fixed.get("parsed_args") or fixed["args"]
        chosen = {key: normalised(values[key]) for key in sorted(values) if key not in made_up}
        subject = subject_hash(binder.injected, binder.tool_call_id)
        return digest("background", self.task.thread_id, self.call.name, chosen, subject)

    def _earlier(self, arguments: Arguments) -> Flow[CallState | None]:
        """The equal call that answers for this one."""
        series, own = self._series(arguments), self._listed(arguments)
        # Only this run has the thread, but it may be making the call twice at once.
        while not self._among_equals.enter_context(turn_at(series)):
            self._among_equals.close()
            yield from sleep(0.002)
        equals = yield from self._kept.equal_calls(series)
        equals = [each for each in equals if each["secrets"] == own["secrets"]]
        if opening := turn.opening(self.task.context, self.task.messages_key):
            own["opening"] = opening
        if repeated := (yield from self._repeated_before(own, equals)):
            return repeated
        for listed in equals:
            if listed["call"] == own["call"] or "repeats" in listed:
                continue
            call = yield from self._read(listed["call"])
            if not is_background(call) or call.tenant != self.questions.tenant:
                continue
            if not self._stands_for_repeats(call):
                return None
            key = call.requests[0].asked.get("key")
            if key is None or key == (yield from self.questions.key(arguments)):
                own["repeats"] = listed["call"]
                yield from self._kept.add(series, own)
                return call
        return None

    def _repeated_before(self, own: Listed, equals: list[Listed]) -> Flow[CallState | None]:
        """The call that answered for this one in an earlier run: before a fork, or a resume."""
        context, key = self.task.context, self.task.messages_key
        repeats = [each for each in equals if "repeats" in each]
        for listed in repeats:
            if listed["call"] == own["call"]:
                return (yield from self._read(listed["repeats"]))
        # A fork that copies the step, or asks the model again, gives the call another id.
        same_turn = (e for e in repeats if "opening" in own and e.get("opening") == own["opening"])
        for earlier in dict.fromkeys(each["repeats"] for each in same_turn):
            call = yield from self._read(earlier)
            is_unheard = turn.has_user_written_after(context, key, notices.notice_id(call)) is None
            if is_unheard and (call.effect is not None or _is_declined(call.current)):
                return call
        return None

    def _read(self, call: str) -> Flow[CallState]:
        return fold((yield from self.record.ledger.read(call)).events)

    def _stands_for_repeats(self, call: CallState) -> bool:
        if not has_outcome(call):
            return True
        request, context, key = call.current, self.task.context, self.task.messages_key
        has_written = turn.has_user_written_after(context, key, notices.notice_id(call))
        is_declined = _is_declined(request)
        if has_written is None and not request.is_told:
            return call.effect is not None or is_declined
        if has_written is None:  # the notice has been trimmed away
            has_written = not turn.is_after_notice(context, key)
        return is_declined and call.effect is None and not has_written


@dataclass(eq=False, repr=False)
class SideRun:
    """A worker's run of one background call.

    Attributes:
        checkpointer: The thread's, which has its grants. The run's own is thrown away.
        require_thread: Raises if the thread has been deleted.
        has_started: Whether this run has started the effect.
    """

    call: str
    kept: KeptCall
    checkpointer: BaseCheckpointSaver[str]
    require_thread: Callable[[], Flow[None]]
    has_started: bool = False

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def advance(self, gate: Gate, call: Call, task: Task, binder: Binder) -> Flow[object]:
        attachment: Attachment = task.context.configurable[INBOX_KEY]
        ledger = attachment.ledger(task.thread_id)
        record = Record(ledger, self.call, (yield from ledger.read(self.call)))
        asked = record.state.current.asked
        if task.enclosing_call or call.host is None or call.name != asked["name"]:
            raise ApprovalError(
                f"{call.name} did not run: it is gated, and was called from {asked['name']}, "
                "which runs in the background and cannot wait for anybody."
            )
        task.position, task.message_key = asked.get("position", 0), asked.get("message_key")
        task.run.saver = replace(task.run.saver, checkpointer=self.checkpointer)
        identity = Identity(record, self.kept["secret"])
        flow = _SideFlow(gate, replace(call, for_customer=False), task, identity, binder, None)
        flow.side_run = self
        return (yield from flow.advance())


class _SideFlow(CallFlow):
    side_run: SideRun

    def _follow_message(self) -> None:
        """This is no rerun of the turn."""

    def _check_again(self, request: RequestState) -> Flow[Arguments | None]:
        arguments = yield from super()._check_again(request)
        if arguments is None:  # a new request has taken its place
            self.record.state.current.asked["background"] = True
        return arguments

    def _run(self, *args: Any, **options: Any) -> Flow[object]:
        yield from self.side_run.require_thread()
        self.side_run.has_started = True
        return (yield from super()._run(*args, **options))

    def _recover(self, request: RequestState) -> Flow[object]:
        # Retry middleware may start an idempotent effect again. Fetching its failure may not.
        if request.status == "failed" and not self.side_run.has_started:
            if error := failures.rebuilt(request, self.task.saver):
                raise FromEffect(error)  # the host says what its model hears of an exception
            return self._reply(request)
        return super()._recover(request)
