"""Plans in an inbox: their progress, and what holds them between two steps."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from sqlalchemy import Connection, bindparam, exists, or_, select

from .._ledger.protocol import Stopped
from .._model import plans
from .._model.state import CallState, RequestState
from ..inbox._store import reading
from ..inbox._store.columns import AnyText, fingerprint
from ..inbox._store.guards import Append, AppendGuard, Read, stopped
from ..inbox._store.parts import StorePart
from ..inbox._store.store import Store
from ..inbox._store.tables import NO_TENANT, calls, requests
from .keys import KeyLookup

_TENANT = bindparam("tenant", type_=AnyText)
_STATUSES = select(requests.c.id, requests.c.status, requests.c.call_id).where(
    requests.c.id.in_(bindparam("ids", expanding=True)), requests.c.tenant == _TENANT
)
_HELD_KEYS = select(calls.c.held_key).where(
    calls.c.held_key.in_(bindparam("keys", expanding=True)),
    or_(calls.c.tenant == _TENANT, calls.c.tenant == NO_TENANT, _TENANT == NO_TENANT),
)


@dataclass(slots=True)
class BetweenSteps(AppendGuard):
    """A step starts only while its plan runs, and no emergency stop names the plan's tool.

    Attributes:
        other_tool: For a step, its plan's. For a plan that is held, its next step's.
    """

    append: Append
    plan_id: str
    other_tool: str

    @classmethod
    def of(cls, append: Append) -> Self | None:
        request = append.after.current
        if (place := request.asked.get("step_of")) and append.starts_effect:
            return cls(append, place["plan"], place["tool"])
        if request.is_plan and (before := append.before.find(request.id)):
            request.live_steps = before.live_steps  # for whoever is handed the new state
        last = append.events[-1]
        append.wakes_thread |= last["type"] == "halted"  # no list shows an approved request
        if last["type"] == "held" and "tool" in last:
            return cls(append, request.id, last["tool"])
        return None

    @staticmethod
    def add_facts(read: Read) -> Read:
        runs = exists().where(requests.c.id == bindparam("plan"), requests.c.status == "running")
        return read.add_columns(stopped(bindparam("other_tool", type_=AnyText), _TENANT), runs)

    def parameters(self) -> Mapping[str, object]:
        return {"plan": self.plan_id, "other_tool": self.other_tool, "tenant": self.append.tenant}

    def check(self, facts: Sequence[Any]) -> None:
        is_stopped, plan_runs = facts
        if self.append.starts_effect and (is_stopped or not plan_runs):
            raise Stopped
        if is_stopped:  # no stop names the plan itself, which must not pass for one being lifted
            self.append.wakes_thread = False


class PlansInStore(StorePart):
    guards = (BetweenSteps,)

    def for_gate(self, store: Store, graph: str) -> KeyLookup:
        return KeyLookup(partial(_held_keys, store))

    def after_read(self, connection: Connection, calls: Iterable[CallState]) -> None:
        for call in calls:
            plan = call.effect
            if plan and "steps" in plan.asked and _may_have_news(plan):
                _read_steps(connection, plan)


def _may_have_news(plan: RequestState) -> bool:
    """Whether its steps may have got further than its own copy of their outcomes says."""
    if plan.status not in ("succeeded", "failed", "refused"):
        return True
    return any(each and each["status"] in ("unknown", "failed") for each in plan.step_outcomes)


def _read_steps(connection: Connection, plan: RequestState) -> None:
    """A row says enough of a step that has gone well. The others are read whole, for the reason."""
    count = len(plan.asked.get("steps") or ())
    indexes = {plans.step_request_id(plan.id, index): index for index in range(count)}
    others = {}
    values = {"ids": list(indexes), "tenant": plan.tenant or NO_TENANT}
    for id, status, call_id in connection.execute(_STATUSES, values).all():
        if status in ("running", "succeeded"):
            plan.live_steps[indexes[id]] = {"status": status}
        else:
            others[call_id] = indexes[id]
    if others:
        for call in reading.load(connection, reading.ABRIDGED_BY_IDS, ids=list(others)).values():
            plan.live_steps[others[call.id]] = plans.outcome_of(call.state.current)


def _held_keys(store: Store, keys: Collection[str], tenant: str | None) -> set[str]:
    by_fingerprint = {fingerprint(key): key for key in keys}
    values = {"keys": list(by_fingerprint), "tenant": tenant or NO_TENANT}
    with store.database.connect() as connection:
        return {by_fingerprint[each] for each in connection.scalars(_HELD_KEYS, values)}
