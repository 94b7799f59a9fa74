"""One application with one thread, and what its customer and reviewers did and were told."""

import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import EmptyInputError, InvalidUpdateError, NodeCancelledError
from pydantic import ValidationError

import langgraph_approvals
from langgraph_approvals import ApprovalError, pending
from langgraph_approvals._langgraph.step_notes import StepNotes

from .script import Script, is_background_notice, is_marker, one_for_each_request, request_of
from .shapes import SHAPES, Parts
from .shop import Declined, Killed, Shop
from .stores import Down, Stores, new_inbox

MODES = ("sync", "async")
DURABILITIES = ("sync", "async", "exit")
LEDGERS = ("checkpointer", "inbox", "cancel_approved")
FEATURES = ("background", "grants", "keys")
FAILED = object()


class Broken(AssertionError):
    """A promise did not hold."""

    def __init__(self, promise, detail):
        super().__init__(f"{promise}: {detail}")
        self.promise = promise


@dataclass
class Answer:
    """A decision that was sent. It is `acknowledged` if the call that brought it returned."""

    request: object
    decision: object
    acknowledged: bool = False


def is_in_doubt(request):
    """Whether the gate could not tell if it has seen this call, and so asks a person."""
    return "This may repeat" in request.events[0].data.get("problem", "")


class World:
    """The application, set up as a trace's first line says.

    Attributes:
        step: The number of the step that is being taken.
        accepted: The customer's messages that the thread must hold.
        unsent: A message whose run failed, which its client may send again.
        happened: For `message`, `cancel`, `fork`, `outage` and so on, the steps at which it did.
        records: The thread's requests by id, as `history` gave them after the last step.
        taken_over: By request id, the earlier call that a rerun gave that request's effect to.
        notices: By the id of a background call's first request, each notice that was delivered.
        repeats: By marker, the request of which a call was said to be a repeat, and the step.
        withdrawn: The ids of the requests whose withdrawal was acknowledged.
        reported: The ids of the requests that `on_resumed` was told of.
        grants: By author, the grants that were sent. Each has an author of its own.
        stops: The emergency stops that were acknowledged, each with the step at which it was set.
        deleted: The ids of the requests that an inbox still has of a thread that was deleted.
    """

    def __init__(self, shape, mode, durability, ledger, *features):
        self.features = features
        self.shape, self.is_async = SHAPES[shape], mode == "async"
        self.durability, self.ledger = durability, ledger
        self.script, self.stores = Script(), Stores()
        self.shop = Shop(self.script.times_said)
        self.config = {"configurable": {"thread_id": "thread"}}
        self.step = 0
        self.accepted, self.unsent = set(), None
        self.answers, self.happened = [], {}
        self.next_outage = None
        self._own_updates, self._just_said = set(), {}
        self.errors, self.watch = [], None
        self.records, self.first_seen, self.status_since = {}, {}, {}
        self.taken_over = {}
        self.notices, self.repeats, self.withdrawn, self.reported = {}, {}, set(), set()
        self.grants, self.stops = {}, {}
        self.deleted = set()
        self.judged, self.seen = set(), Counter()

    def __enter__(self):
        with ExitStack() as stack:
            stack.enter_context(self.stores.installed())
            self.inbox = None if self.ledger == "checkpointer" else stack.enter_context(new_inbox())
            self._loop = stack.enter_context(asyncio.Runner()) if self.is_async else None
            self.deploy()
            self.look()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def deploy(self, **changes):
        saver = self.stores.saver
        parts = Parts(self.script, self.shop, saver, self.is_async, self.features, **changes)
        self.graph = self.shape.build(parts)
        if self.inbox:
            options = {"finish_approved": False} if self.ledger == "cancel_approved" else {}
            if "background" in self.features:
                options |= {"hosts": parts.hosts, "on_resumed": self._report}
            self.graph = self.inbox.attach(self.graph, name="shop", **options)

    def _report(self, resumed):
        self.reported.update(each.id for each in resumed.requests)

    # Calling the library

    def call(self, owner, method, *args, **kwargs):
        """Call the sync or the async form. Gives FAILED after an error that may happen."""
        [result] = self.at_once((owner, method, args, kwargs))
        return result

    def at_once(self, *calls):
        def run(owner, method, args, kwargs):
            with self._expecting_errors():
                return getattr(owner, method)(*args, **kwargs)
            return FAILED

        async def arun(owner, method, args, kwargs):
            with self._expecting_errors():
                return await getattr(owner, f"a{method}")(*args, **kwargs)
            return FAILED

        async def gather():
            results = await asyncio.gather(*(arun(*each) for each in calls))
            # A run that fails leaves tasks behind. They belong to this step.
            if others := asyncio.all_tasks() - {asyncio.current_task()}:
                await asyncio.wait(others, timeout=0.2)
            return results

        if self.is_async:
            return self._loop.run(gather())
        if len(calls) == 1:
            return [run(*calls[0])]
        with ThreadPoolExecutor(len(calls)) as pool:
            return list(pool.map(lambda each: run(*each), calls))

    @contextmanager
    def _expecting_errors(self):
        try:
            yield
        except (
            Down,
            Declined,
            Killed,
            NodeCancelledError,
            ApprovalError,
            ValidationError,
        ) as error:
            self.errors.append(error)
        except BaseException as error:
            if not _is_langgraphs_refusal(error):
                raise
            self.errors.append(error)

    def invocation(self, given, config=None):
        self.note("own run")
        if config is None and not isinstance(given, dict):
            self._finish_closing()
        if given is not None and not isinstance(given, dict) and self.state.created_at is None:
            self.unsent = None  # LangGraph takes a resume of an empty thread for its first turn
        return self.graph, "invoke", (given, config or self.config), {"durability": self.durability}

    def invoke(self, given, config=None):
        [result] = self.at_once(self.invocation(given, config))
        return result

    def _finish_closing(self):
        """LangGraph lets a turn be closed only in several updates. If the store failed between
        them, the application got an error, and tries that again before it resumes anything."""
        head = self.state.config["configurable"].get("checkpoint_id")
        if self.state.next and head in self.stores.saver.updates - self._own_updates:
            outage, self.stores.outage = self.stores.outage, None
            self.cancel()
            self.stores.outage = outage

    def is_cut_off_unseen(self):
        """Whether a run was cut off before its pause was stored, in a graph that shows no gate.

        Nothing tells a new message's run that this thread has to do with a gate, and a run that
        meets no gate must read nothing more. So the application calls `cancel_pending` first.
        """
        if self.inbox or not (self.shape.hides_gates and self.did("outage") and self.state.tasks):
            return False
        return not StepNotes.of(InMemorySaver.get_tuple(self.stores.saver, self.config)).has_request

    def is_half_closed(self):
        """The application has that error, and closes the turn again before it edits the thread."""
        head = self.state.config["configurable"].get("checkpoint_id")
        is_closing = head in self.stores.saver.updates - self._own_updates
        return is_closing and any(getattr(each, "tool_calls", ()) for each in self.messages()[-1:])

    def update(self, values, config=None):
        new = self.call(self.graph, "update_state", config or self.config, values)
        if new is not FAILED:
            self._own_updates.add(new["configurable"]["checkpoint_id"])
        return new

    def cancel(self):
        self.note("cancel")
        return self.call(langgraph_approvals, "cancel_pending", self.graph, self.config)

    def delete_thread(self):
        self.stores.saver.delete_thread("thread")
        self.accepted, self.unsent = set(), None
        self.note("deletion")
        for given in self.grants.values():
            if given.is_for_thread and not given.revoked:
                given.revoked = self.step
        if self.inbox:
            self.deleted |= self.records.keys()
            return
        # The ledger has gone with the thread, and so has all that could be held against it.
        self.shop.effects.clear()
        self.records, self.answers, self.grants, self.taken_over = {}, [], {}, {}

    def work(self):
        return self.call(self.inbox, "resume_ready")

    # Time and outages

    @contextmanager
    def taking_a_step(self, can_fail, line):
        self.step = self.script.step = self.shop.step = self.step + 1
        self.stores.saver.results.clear()
        self.errors.clear()
        self.script.just_said.clear()
        if can_fail:
            self.stores.outage, self.next_outage = self.next_outage, None
        try:
            yield
        finally:
            outage = self.stores.recover()
        if outage:
            self.note("outage")
            self.seen[f"outage of {outage.kind}"] += 1
        if can_fail and self.shop.rules_crash:
            self.note("rules down")
            self.shop.rules_crash = False
        self.stores.ahead += timedelta(minutes=5)  # past every lease and every back-off
        if self.errors:
            self.note("error")
        self.look()
        if self.watch:
            self.watch(self, line)

    def note(self, what):
        self.happened.setdefault(what, []).append(self.step)

    def did(self, *kinds, since=0, until=None):
        """Whether one of these happened from one step to another, both included."""
        steps = (step for kind in kinds for step in self.happened.get(kind, ()))
        return any(since <= step <= (until or self.step) for step in steps)

    # Looking

    def look(self):
        self.state = self.graph.get_state(self.config)
        before = self.records
        self.records = {r.id: r for r in langgraph_approvals.history(self.graph, self.config)}
        self.previous = before
        for request in self.records.values():
            if request.id not in before:
                self.first_seen[request.id] = self.step
                if request.mode == "review" and not self.did("race", since=self.step):
                    self._just_said[request.id] = self._said_for(request)
            if request.id not in before or before[request.id].status != request.status:
                self.status_since[request.id] = self.step
                self.seen[request.status] += 1
        self._look_for_notices()

    def _look_for_notices(self):
        """Deliveries are counted as they are stored: in the thread, one would replace another."""
        taken_in, self.stores.saver.taken_in = self.stores.saver.taken_in, []
        notices = filter(is_background_notice, taken_in)
        for notice in (each for whole in notices for each in one_for_each_request(whole)):
            request = self.records[request_of(notice)]
            earlier = self.notices.setdefault(self.first_of(request).id, [])
            if not (earlier and self.did("fork", since=self.step)):
                earlier.append(notice)
            if not self.did("fork", since=self.step):
                self.accepted.add(notice.id)
            self.note("notice")
            self.seen["notice"] += 1

    def first_of(self, request):
        """The first request of its call."""
        return self.first_of(self.records[request.replaces]) if request.replaces else request

    def requests_of(self, request):
        """All the requests of its call, oldest first."""
        first = self.first_of(request)
        return [each for each in self.records.values() if self.first_of(each) is first]

    def effects_of(self, request):
        ids = {each.id for each in self.requests_of(request)}
        return [effect for effect in self.shop.effects if effect.request_id in ids]

    def grant_of(self, effect):
        """The grant under which an effect ran, going by the name that the effect was given."""
        given = self.grants.get(effect.by)
        return given if given and given.request_id != effect.request_id else None

    def untold(self):
        """The newest request of each background call that has had no notice."""
        firsts = [each for each in self.records.values() if each.background and not each.replaces]
        done = self.notices.keys() | self.deleted
        return [self.requests_of(each)[-1] for each in firsts if each.id not in done]

    def _said_for(self, request):
        """The call that the model made in this step for a new request. Of several, the one whose
        turn it is, since a step's requests for one order come in the order of its calls."""
        order = request.args["order"]
        said = self.script.just_said.get(order, [None])
        new = [
            each.id
            for each in self.records.values()
            if each.id not in self.previous and (each.mode, each.args["order"]) == ("review", order)
        ]
        if len(said) > len(new):  # a restarted subgraph says again a call that has its request
            open_ = (e for e in self.previous.values() if e.status in ("pending", "approved"))
            asked = {self.marker(each) for each in open_}
            said = [each for each in said if each not in asked] or said
        return said[min(new.index(request.id), len(said) - 1)]

    def messages(self, state=None, *, with_input=False):
        state = state or self.state
        if self.shape.has_state:
            return state.values.get("messages", [])
        # An entrypoint's snapshot has no values while a turn is under way.
        saved = InMemorySaver.get_tuple(self.stores.saver, state.config)
        values = saved.checkpoint["channel_values"] if saved else {}
        channels = ["__previous__", "__start__"] if with_input else ["__previous__"]
        return [each for name in channels for each in values.get(name, {}).get("messages", [])]

    def waiting(self):
        """What a reviewer is shown, in an order that no random id decides."""
        if self.inbox:
            shown = [each for each in self.records.values() if each.status == "pending"]
        else:
            shown = pending(self.state)
        return sorted(shown, key=lambda each: (self.first_seen[each.id], each.args["order"]))

    def marker(self, request):
        """The call that a request is about, if its description, its effect or the model say."""
        if request.mode != "outcome" and is_marker(request.description):
            return request.description
        by_effect = (e.marker for e in self.shop.effects if e.request_id == request.id)
        return request.details.get("marker") or next(by_effect, self._just_said.get(request.id))

    def checkpoints(self):
        """Those that a fork may start from, oldest first."""
        stored = self.stores.saver.storage["thread"][""]
        where = {"thread_id": "thread", "checkpoint_ns": ""}
        # LangGraph lets a turn be closed only in several updates, and the first has open calls.
        closing = self.stores.saver.updates - self._own_updates
        ids = sorted(stored.keys() - closing)
        return [{"configurable": {**where, "checkpoint_id": each}} for each in ids]


def _is_langgraphs_refusal(error):
    """LangGraph turns some of the actions down itself, with or without a gate."""
    return (
        isinstance(error, EmptyInputError)
        or (isinstance(error, InvalidUpdateError) and "Ambiguous update" in str(error))
        # `create_agent` has no edge for an update whose last message has all its calls answered.
        or (isinstance(error, KeyError) and error.args == ("model",))
        # An update drops a message that only a task's write held, and may leave no other.
        or (isinstance(error, ValueError) and "No messages found in input state" in str(error))
        or (isinstance(error, RuntimeError) and "multiple pending interrupts" in str(error))
    )
