"""A worker comes back after its claim has lapsed, and another has had the job meanwhile."""

from sqlalchemy import update
from support.harness import call

from langgraph_approvals.inbox._store import tables
from langgraph_approvals.inbox._store.jobs import Job


def test_its_ending_leaves_a_later_approval_stuck_and_retryable(
    agent, inbox, shop, later, monkeypatch
):
    broken, stuck = [], []

    def context(request):
        if broken:
            raise ConnectionError

    def approve():
        [request] = inbox.pending()
        inbox.decide(request.id, "approve", by="ana")
        return request.id

    def after_a_freeze(*args, done=Job.done):
        monkeypatch.setattr(Job, "done", done)
        with inbox._store.database.transaction() as connection:
            connection.execute(update(tables.wakes).values(leased_until=None))
        broken.append(True)
        stuck.append(approve())
        for _ in range(8):
            inbox.resume_ready()
            later(seconds=300)
        stuck.append(inbox.get(stuck[0]).problem)
        done(*args)

    agent(shop.tool(), context=context, on_resumed=lambda resumed: None)().ask(call("A"), call("B"))
    approve()
    monkeypatch.setattr(Job, "done", after_a_freeze)
    inbox.resume_ready()
    request_id, problem = stuck
    assert "ConnectionError" in problem

    broken.clear()
    later(days=1)
    inbox.resume_ready()
    assert inbox.get(request_id).problem == problem
    inbox.retry(request_id, by="ops")
    inbox.resume_ready()
    assert shop.effects == ["A", "B"]
