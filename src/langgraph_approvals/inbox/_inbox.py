"""The `Inbox` class. The work is done in the modules that it hands over to."""

import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Literal, Self, TextIO, TypeVar

from .._model.decisions import AnyDecision
from .._model.request import ApprovalEvent, ApprovalRequest
from .._model.statuses import Status
from . import _stand_ins
from ._async_twin import async_twin
from ._audit.figures import Stats
from ._audit.verify import AuditReport
from ._errors import NotSetUp
from ._features import FeatureMethods, findings, store_parts, worker_parts
from ._location import default_url
from ._notify.callback import Callback
from ._notify.dispatcher import Dispatcher, checked
from ._notify.email import Email
from ._notify.slack import Slack
from ._notify.webhook import Webhook
from ._reviewers import LINK_LIFE
from ._service import Access, Attention, Filter, Reviewer, Service, Stop, Trusted
from ._store import database_url
from ._store.audit_keys import AuditKeys
from ._store.database import Database
from ._store.dead_letters import DeadLetter, ReceiverBacklog
from ._store.store import Store

if TYPE_CHECKING:  # these load LangGraph, so they wait until a graph or a worker needs them
    from .._gate.turns.stored_thread import Graph
    from ._checks.finding import Finding
    from ._worker.attach import ConfigOption, ContextOption, ServerOption, TenantOption
    from ._worker.graphs import Attached, Resumed
    from ._worker.resources import WorkerResources

G = TypeVar("G", bound="Graph")


class Inbox(FeatureMethods):
    """A database of requests, which any process can read and decide.

    Whoever can open the database is trusted: `by` and `roles` are the caller's own word. Every
    method raises `InboxUnavailable` while the database cannot be used. Each but `attach` has an
    async twin, with an `a` in front of its name: `apending`, `adecide`, `ahistory`.

    Args:
        url: `sqlite:///path` or `postgresql://...`. An empty database is set up. The default is
            `APPROVALS_DB`, or else the file `approvals.db`, as on the command line. Only its owner
            can read a new SQLite file: to share it with a group, run `chmod g+rw approvals.db*`.
            For another schema on PostgreSQL, create it and add `?options=-csearch_path%3DNAME`.
        audit_key: A secret with which events are signed. The default is `APPROVALS_AUDIT_KEY`. Once
            an event is signed, every process that writes needs the same key. To replace it, give
            `[new, old]`: the new key signs, and old ones still verify. The first write retires the
            old key for good, and a process that lacks the new one can then no longer write. So with
            several processes, deploy `[old, new]` first. Do not start with `[old, new]` on an inbox
            that only the new key has signed, since that would retire the new key.
        notify: Who is told of requests. Their names are recorded, so that every process writes
            their notifications. A worker of an inbox that was given them delivers these.
            Applications that share a database need different names for different receivers.

    Raises:
        ApprovalError: A newer release wrote the database. It is left as it is.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        audit_key: str | bytes | Sequence[str | bytes] | None = None,
        notify: Iterable[Email | Slack | Webhook | Callback] = (),
    ) -> None:
        receivers = checked(notify)
        self._open(default_url() if url is None else url, audit_key, create=True)
        self._dispatcher.add(receivers)

    @classmethod
    def _existing(
        cls, url: str, *, audit_key: str | bytes | Sequence[str | bytes] | None = None
    ) -> Self:
        """Open an inbox that is there already. Raises ApprovalError where there is none."""
        inbox = cls.__new__(cls)
        inbox._open(url, audit_key, create=False)
        return inbox

    @classmethod
    def _with_clock(cls, url: str, clock: Callable[[], datetime]) -> Self:
        """An inbox whose events and deadlines, and those of its graphs, go by this clock."""
        inbox = cls.__new__(cls)
        inbox._open(url, None, create=True, clock=clock)
        return inbox

    def _open(
        self,
        url: str,
        audit_key: str | bytes | Sequence[str | bytes] | None,
        *,
        create: bool,
        clock: Callable[[], datetime] | None = None,
    ) -> None:
        keys = AuditKeys(audit_key)
        self._stands_for: str | None = None
        if _stand_ins.are_on and not database_url.parse(url).is_in_memory:
            self._stands_for = url
            url = "sqlite://"
        self._store = Store(Database(url, create=create), keys, store_parts(), clock)
        self._dispatcher = Dispatcher(self._store)
        graphs: dict[str, Attached] = {}
        self._graphs = graphs
        self._made_workers: WorkerResources | None = None
        self._making_workers = threading.Lock()
        self._access = Access(
            self._store, lambda name: graphs[name].graph if name in graphs else None
        )

    @property
    def _workers(self) -> "WorkerResources":
        from ._worker.resources import WorkerResources

        parts = worker_parts()
        with self._making_workers:
            if self._made_workers is None:
                self._made_workers = WorkerResources(
                    self._store, self._dispatcher, parts, self._graphs
                )
            return self._made_workers

    def _service(
        self, by: str | None = None, roles: Collection[str] = (), tenant: str | None = None
    ) -> Service:
        return self._access.service(Trusted(by, roles, tenant))

    def __repr__(self) -> str:
        return f"<Inbox at {self._access.location}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def close(self) -> None:
        """Close the connections. Stop this inbox's workers first."""
        self._dispatcher.close()
        if self._made_workers:
            self._made_workers.close()
        self._store.database.close()

    def attach(
        self,
        graph: G,
        *,
        name: str,
        tenant: "TenantOption | None" = None,
        context: "ContextOption | None" = None,
        config: "ConfigOption | None" = None,
        on_resumed: Callable[["Resumed"], object] | None = None,
        server: "ServerOption | None" = None,
        busy_timeout: timedelta = timedelta(seconds=60),
        finish_approved: bool = True,
        bare_answers: bool = False,
        hosts: Mapping[str, object] | None = None,
    ) -> G:
        """A copy of the graph that keeps its requests here. Use it in place of the original.

        Its runs and state updates take turns on each thread, with each other and with the
        workers, across processes. A new message on a paused thread first closes the paused turn,
        as `cancel_pending` does. The callables may be sync or async.

        A request that was made before the graph was attached stays in the checkpointer. Resume it
        as before.

        Args:
            graph: The outermost compiled graph.
            name: What every process calls this graph. A worker resumes a request with the graph
                that was last attached under its name. Keep it the same across deploys.
            tenant: Names the tenant of each request, given the run's config. If it raises or gives
                no name, the call fails. A worker's run keeps its request's tenant. Names are
                compared exactly, so `Acme` is not `acme`. A run of another tenant cannot answer or
                cancel a request, but `cancel_pending` and `update_state` are not checked.
            context: The `context` for a worker's runs, or a callable that makes it from the
                `ApprovalRequest`.
            config: The same for their config. It goes over the plain values of the request's own
                `configurable`. The worker adds `thread_id` and `requested_by`. A value whose name
                contains `key`, `token`, `secret`, `password` or `auth` is never stored, so give it
                here.
            on_resumed: Called with a `Resumed` when a worker's run has ended or paused again.
                If it raises, or the worker dies in it, it is called again.
            server: For a graph that LangGraph's Agent Server runs: that server's URL, or a client
                from `langgraph_sdk.get_sync_client`. Workers then resume it there, and the server
                keeps its runs apart. With custom auth, give a callable that makes a client from the
                `ApprovalRequest`, which acts as its `requested_by`. That callable is called at each
                look at the thread, so cache its clients. A thread that the server hides from the
                client counts as deleted.
            busy_timeout: How long a run or a state update waits for another run of its thread.
                Then it raises `ThreadBusy`, with nothing changed.
            finish_approved: Whether a new message first carries out what was already approved,
                as a worker would. Otherwise it cancels that too, as it always does with `server`.
            bare_answers: Whether a resume may answer without an id, as chat front ends do. Such
                an answer satisfies no policy, and counts only for the pause that was stored
                before its run began to wait for the thread.
            hosts: For `background=True`, each sub-agent or `ToolNode` that a tool or a function
                calls, under a name that every process uses. The graph's own are found by itself.
        """
        from ._worker.attach import attach

        return attach(
            self._workers,
            graph,
            name=name,
            tenant=tenant,
            context=context,
            config=config,
            on_resumed=on_resumed,
            server=server,
            busy_timeout=busy_timeout,
            finish_approved=finish_approved,
            bare_answers=bare_answers,
            hosts=hosts,
        )

    def pending(
        self,
        *,
        tenant: str | None = None,
        graph: str | None = None,
        tool: str | None = None,
        thread_id: str | None = None,
        role: str | Collection[str] | None = None,
        assignee: str | None = None,
        search: str | None = None,
        limit: int = 100,
        after: str | None = None,
    ) -> list[ApprovalRequest]:
        """A page of the requests that wait for a decision, oldest first.

        In this and every other list, a large request's `preview`, `conversation` and `events` are
        read from the database when you first use one of them. That read blocks, so in async code
        take them from `aget`.

        Args:
            tenant: Only this tenant's.
            graph: Only this graph's.
            tool: Only this tool's.
            thread_id: Only this thread's.
            role: Only what a reviewer with this role, or these, may decide now. That includes
                the requests that anybody may decide.
            assignee: Only those that are assigned to this person.
            search: Words or quoted phrases that must all occur, whatever their case and accents, in
                the tool, agent, requester, description, arguments (also as edited), details or
                result, or in the name of somebody who decided. A word may also be the id of the
                request, its thread or its grant. Redacted values, conversations, previews and
                comments are not searched.
            limit: The most that a page holds, up to 10,000.
            after: The last id of the page before.
        """
        only = Filter(graph=graph, tool=tool, thread_id=thread_id, search=search, assignee=assignee)
        return self._service(tenant=tenant).requests.queue(
            only, roles=role, limit=limit, after=after
        )

    def history(
        self,
        *,
        status: Status | Collection[Status] | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        reviewer: str | None = None,
        grant: str | None = None,
        tenant: str | None = None,
        graph: str | None = None,
        tool: str | None = None,
        thread_id: str | None = None,
        search: str | None = None,
        limit: int = 100,
        after: str | None = None,
    ) -> list[ApprovalRequest]:
        """A page of all requests, whatever became of them, newest first.

        The arguments that are not named here are as for `pending`.

        Args:
            status: Only those with this status, or any of these.
            since: Only those made at this time or later. It needs a time zone.
            until: Only those made before this time.
            reviewer: Only those that this person voted on, decided or settled, or that a grant of
                theirs approved.
            grant: Only the calls that the grant with this id approved.
        """
        only = Filter(
            graph=graph,
            tool=tool,
            thread_id=thread_id,
            search=search,
            reviewer=reviewer,
            grant=grant,
            since=since,
            until=until,
        )
        return self._service(tenant=tenant).requests.history(
            only, statuses=status, limit=limit, after=after
        )

    def attention(
        self,
        *,
        tenant: str | None = None,
        graph: str | None = None,
        tool: str | None = None,
        thread_id: str | None = None,
        search: str | None = None,
        limit: int = 100,
        after: str | None = None,
    ) -> list[Attention]:
        """A page of the requests that need a person, oldest first. See `Attention` for kinds.

        The arguments are as for `pending`. `after` is the last `request.id` of the page before.
        """
        only = Filter(graph=graph, tool=tool, thread_id=thread_id, search=search)
        found = self._service(tenant=tenant).requests.attention(only, limit=limit, after=after)
        return [each.public for each in found]

    def get(self, id: str) -> ApprovalRequest:
        """A request as it stands, with its events. Raises `RequestNotFound`."""
        return self._service().requests.get(id).public

    def events(self, id: str) -> list[ApprovalEvent]:
        """A request's record, oldest first. Raises `RequestNotFound`."""
        return self.get(id).events

    def decide(
        self, id: str, decision: AnyDecision, *, by: str | None = None, roles: Collection[str] = ()
    ) -> ApprovalRequest:
        """Record a decision, which a worker then takes to the thread.

        The first decision that settles a request wins, and the same one again changes nothing.

        Args:
            id: The request.
            decision: Any form that a resume takes, such as `"approve"` or `Reject(message=...)`.
            by: Who decides. It takes the place of a `by` in the decision.
            roles: That reviewer's roles.

        Returns:
            The request as it now stands: still `pending` while its quorum is not met.

        Raises:
            RequestNotFound: There is no such request.
            ValidationError: The decision makes no sense, or does not fit the request's schema.
            NotAllowed: The policy does not let this reviewer decide, or it is their own request.
            AlreadyDecided: Another decision was first. The error says whose.
            RequestExpired: The deadline has passed.
        """
        return self._service(by, roles).decisions.decide(id, decision).public

    def withdraw(self, id: str, *, by: str, reason: str | None = None) -> ApprovalRequest:
        """Cancel a request whose effect has not started, even if it is approved or held back.

        Once this has returned, the effect never starts. A worker tells the agent. Withdrawing
        it again changes nothing. It also takes a `cancelled` approval off `attention`.

        Args:
            id: The request. If another has replaced it, that one is withdrawn.
            by: Who withdraws it, for the record. No policy applies.
            reason: Why. The model is told.

        Returns:
            The request that was withdrawn. Its status is `cancelled`.

        Raises:
            RequestNotFound: There is no such request.
            AlreadyDecided: The effect has started, or the request has ended in another way.
            RequestExpired: The deadline has passed.
        """
        return self._service(by).withdrawals.withdraw(id, reason).public

    def settle(
        self,
        id: str,
        *,
        happened: bool,
        by: str,
        roles: Collection[str] = (),
        note: str | None = None,
        correct: bool = False,
    ) -> ApprovalRequest:
        """Say whether a `failed` or `unknown` effect happened. It is not run again either way.

        The same goes for an effect that paused inside and was then `cancelled`.

        The agent of a paused call is sure to hear the answer only while its thread waits on that
        question.

        Args:
            id: The effect's request, or the request that asks whether it happened.
            happened: `False` frees the business key.
            by: Who checked.
            roles: That reviewer's roles, which must satisfy the request's policy.
            note: What they found. It is for colleagues, and the model never gets it.
            correct: Take the place of an earlier word, which stays on the record. The business key
                goes by the new word. The agent is told of a correction only for a background call.

        Raises:
            NotAllowed: The policy does not let this reviewer decide, or they asked for the
                call, and their word would be its result.
            AlreadyDecided: Somebody has said the opposite, and `correct` is not set.
            ApprovalError: The effect has not started, is still running, or has succeeded.
        """
        decisions = self._service(by, roles).decisions
        return decisions.settle(id, happened, note, correct=correct).public

    def comment(self, id: str, text: str, *, by: str) -> ApprovalRequest:
        """Add to `request.comments`. They are for colleagues, and never reach the model."""
        return self._service(by).teamwork.comment(id, text).public

    def assign(self, id: str, to: str | None, *, by: str) -> ApprovalRequest:
        """Say who is on a request and on any that replaces it, or with `None` that nobody is.

        It gives no right to decide, and takes none away.
        """
        return self._service(by).teamwork.assign(id, to).public

    def escalate(self, id: str, *, by: str, roles: Collection[str] = ()) -> ApprovalRequest:
        """Open a request to its policy's `escalate_to` now. `roles` are those of `by`.

        Raises:
            NotAllowed: This reviewer may not decide it, or it is their own request.
            AlreadyDecided: It no longer waits.
            RequestExpired: The deadline has passed.
            ApprovalError: It has no policy with `escalate_to`.
        """
        return self._service(by, roles).teamwork.escalate(id).public

    def retry(self, id: str, *, by: str | None = None) -> ApprovalRequest:
        """Have a worker try a stuck request's thread again. Raises `ApprovalError` if not stuck."""
        return self._service(by).decisions.retry(id).public

    def pause(
        self, tool: str | None = None, *, tenant: str | None = None, by: str | None = None
    ) -> bool:
        """The emergency stop: from now on no effect of this tool, or of any tool, starts.

        Effects that have started run on. Requests can still be made and decided. With `tenant`,
        the stop holds only for that tenant's requests. The tool's name may be in any case. A
        process that lacks the inbox's audit key can set a stop too, but cannot lift one.

        The stop also holds back calls that `when` or a grant lets through, `run_once` calls, and
        the approval of a `request_approval`. A stop for one tenant does not hold requests that have
        none.

        Returns:
            False if this stop was set already.
        """
        return self._service(by).operations.pause(tool, tenant)

    def unpause(
        self, tool: str | None = None, *, tenant: str | None = None, by: str | None = None
    ) -> bool:
        """Lift the stop that `pause` set with the same `tool` and `tenant`.

        Workers resume what it held back. Without arguments, it also lifts the stop that the inbox
        sets when it finds that it was restored from a backup.

        Returns:
            False if there was no such stop.
        """
        return self._service(by).operations.unpause(tool, tenant)

    def stops(self, *, tenant: str | None = None) -> list[Stop]:
        """The emergency stops that are set, or those of them that hold for one tenant."""
        return self._service(tenant=tenant).operations.stops()

    def reviewers(self, *, tenant: str | None = None) -> list[Reviewer]:
        """Those who may sign in to the server, by name: all, or who sees one tenant's requests."""
        return self._service(tenant=tenant).reviewers.all()

    def add_reviewer(
        self,
        name: str,
        *,
        roles: Collection[str] = (),
        tenants: Collection[str] = (),
        read_only: bool = False,
        by: str | None = None,
    ) -> str:
        """Let somebody sign in. Raises `ApprovalError` if the name is taken.

        `roles`, `tenants` and `read_only` are as for a `Reviewer`.

        Returns:
            Their token, for the pages and the API. Only its hash is stored.
        """
        return self._service(by).reviewers.add(name, roles, tenants, read_only)

    def update_reviewer(
        self,
        name: str,
        *,
        roles: Collection[str] | None = None,
        tenants: Collection[str] | None = None,
        read_only: bool | None = None,
        by: str | None = None,
    ) -> Reviewer:
        """Replace a reviewer's roles, tenants or `read_only`. What is not given stays.

        It counts at once, and their token and sessions keep working. Of their grants, only those
        that they may no longer give are revoked. Their votes and decisions stand.

        Raises:
            ApprovalError: There is no such reviewer, or single sign-on gives them their rights.
        """
        return self._service(by).reviewers.update(name, roles, tenants, read_only)

    def revoke_reviewer(self, name: str, *, by: str | None = None) -> Reviewer:
        """End a reviewer's token, links, sessions and grants. Their votes and decisions stand.

        To replace a token, revoke the reviewer and add them again. Somebody whom only your
        `authenticate=` knows has no entry here, so revoke their grants yourself.
        """
        return self._service(by).reviewers.revoke(name)

    def sign_in_link(
        self, name: str, *, page_url: str, expires_after: timedelta = LINK_LIFE
    ) -> str:
        """A link that signs a reviewer in to the pages, once.

        Args:
            name: The reviewer.
            page_url: Where browsers reach the pages, with any prefix.
            expires_after: How long the link works: 15 minutes by default, and at most 7 days.
        """
        return self._service().reviewers.sign_in_link(name, page_url, expires_after)

    def receivers(self, *, tenant: str | None = None) -> list[ReceiverBacklog]:
        """Each receiver of notifications, with what it has yet to get: in all, or of one tenant."""
        return self._service(tenant=tenant).operations.receivers()

    def forget_receiver(self, name: str, *, by: str | None = None) -> int:
        """Stop writing notifications for a receiver. Returns how many it will now never get."""
        return self._service(by).operations.forget_receiver(name)

    def dead_letters(
        self, *, tenant: str | None = None, receiver: str | None = None, limit: int = 100
    ) -> list[DeadLetter]:
        """The notifications that are no longer tried, oldest first: all, or one tenant's."""
        return self._service(tenant=tenant).operations.dead_letters(receiver, limit)

    def retry_dead_letters(
        self,
        ids: Collection[str] | None = None,
        *,
        tenant: str | None = None,
        receiver: str | None = None,
        by: str | None = None,
    ) -> int:
        """Have a worker send these dead letters again, or all of them. Returns how many."""
        return self._service(by, tenant=tenant).operations.retry_dead_letters(ids, receiver)

    def drop_dead_letters(
        self,
        ids: Collection[str] | None = None,
        *,
        tenant: str | None = None,
        receiver: str | None = None,
        by: str | None = None,
    ) -> int:
        """Delete these dead letters, or all of them. Returns how many."""
        return self._service(by, tenant=tenant).operations.drop_dead_letters(ids, receiver)

    def resume_ready(self, *, concurrency: int = 1) -> int:
        """One pass of a worker: resume the threads that have a decision, or an expired request.

        A resume that fails is logged, and tried again by a later pass. A pass also looks at some
        undecided requests, and cancels those whose thread has moved on or was deleted.

        Returns:
            The number of threads that were resumed.
        """
        from ._worker.loop import WorkLoop

        return WorkLoop(self._workers, concurrency=concurrency).work(self._store.now(), None)

    def stats(
        self,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        period: Literal["hour", "day", "week"] | None = None,
        tenant: str | None = None,
        graph: str | None = None,
        tool: str | None = None,
    ) -> Stats:
        """Approval rate, time to decision, backlog and more, worked out from the events.

        Args:
            since: Count from this time on. It needs a time zone.
            until: Count up to this time. The default is now.
            period: Also give the figures for each of these, in UTC. Weeks start on Monday.
            tenant: Only this tenant's.
            graph: Only this graph's.
            tool: Only this tool's.
        """
        reports = self._service(tenant=tenant).reports
        return reports.stats(since=since, until=until, period=period, graph=graph, tool=tool)

    def check(self) -> list["Finding"]:
        """What is not set up right, each with its cause and the next step. Empty if all is well.

        It sends nothing and changes nothing. Call it where the graphs are attached and the
        receivers are given, since the database does not have their settings.
        """
        from ._checks.finding import Finding
        from ._checks.inbox import of_inbox
        from ._checks.process import of_process

        try:
            with self._service_to_check() as service:
                found = [*of_inbox(service, self._dispatcher.receivers), *findings(service)]
        except NotSetUp as error:
            found = [Finding("database", error.cause, error.next_step)]
        return [*found, *of_process(self._graphs)]

    @contextmanager
    def _service_to_check(self) -> Iterator[Service]:
        if self._stands_for is None:
            yield self._service()
            return
        with closing(Database(self._stands_for, create=False, only_reads=True)) as database:
            store = Store(database, self._store.keys, store_parts())
            yield Access(store, lambda name: None).service(Trusted())

    def verify_audit(self, *, anchor: str | None = None) -> AuditReport:
        """Check that no event was changed, removed or reordered.

        Only an anchor from before finds these:

        - A record that was rewritten by somebody who has the audit key, or where there is none.
        - A record that was cut short, or restored from an older backup.
        - A signed record that was rewritten as an unsigned one, once a signed event follows.

        Nothing finds a false name or role, or a change to the other tables, such as who holds a
        business key. On PostgreSQL, an event's place among those of other calls is not protected in
        the second before it joins the chain.

        Args:
            anchor: An earlier report's `anchor`. With it, a record that was cut short or wholly
                rewritten up to there is found too.

        Raises:
            ApprovalError: The events are signed, and this inbox does not have their key.
        """
        return self._service().reports.verify_audit(anchor)

    def export_audit(
        self,
        file: TextIO,
        *,
        format: Literal["jsonl", "csv"] = "jsonl",
        since: datetime | None = None,
        until: datetime | None = None,
        tenant: str | None = None,
    ) -> int:
        """Stream the events from `since` up to `until` to an open text file, oldest first.

        With `tenant`, only those of its requests, and those of the inbox that are about it alone.

        Of a tool's result, an event has the first 1,000 characters, as `summary`. The chain cannot
        be verified from an export, but `seq:hash` of any of its events is an anchor.

        Returns:
            The number of events.
        """
        return self._service(tenant=tenant).reports.export_audit(file, format, since, until)

    def prune(self, *, older_than: timedelta, by: str | None = None, dry_run: bool = False) -> int:
        """Drop for good the arguments, results and messages of finished requests.

        Who decided what and when stays, the chain still verifies, business keys stay held, and
        a replay still runs nothing. On SQLite the file is written anew, which wipes what is
        dropped from its bytes. Other writers wait meanwhile.

        - These stay too: the ids of the request and its thread, the tool, the policy, people's
          names and roles, an unsalted hash of the business key, and the `data` with which a
          `request_approval` was approved.
        - These are passed over: a stuck request, an effect in doubt that nobody has settled, the
          sample of a suspended grant, and every request of a thread that still waits on another.

        Args:
            older_than: How long ago a request's last event must be.
            by: Who prunes, for the record.
            dry_run: Only count.

        Returns:
            The number of requests.
        """
        return self._service(by).operations.prune(older_than, dry_run)

    async def aresume_ready(self, *, concurrency: int = 1) -> int:
        """`resume_ready` for async code. Async graphs run on this event loop."""
        from ._worker.loop import WorkLoop

        return await WorkLoop(self._workers, concurrency=concurrency).awork(self._store.now())

    aclose = async_twin(close)
    apending = async_twin(pending)
    ahistory = async_twin(history)
    aattention = async_twin(attention)
    aget = async_twin(get)
    aevents = async_twin(events)
    adecide = async_twin(decide)
    awithdraw = async_twin(withdraw)
    asettle = async_twin(settle)
    acomment = async_twin(comment)
    aassign = async_twin(assign)
    aescalate = async_twin(escalate)
    aretry = async_twin(retry)
    apause = async_twin(pause)
    aunpause = async_twin(unpause)
    astops = async_twin(stops)
    areviewers = async_twin(reviewers)
    aadd_reviewer = async_twin(add_reviewer)
    aupdate_reviewer = async_twin(update_reviewer)
    arevoke_reviewer = async_twin(revoke_reviewer)
    asign_in_link = async_twin(sign_in_link)
    areceivers = async_twin(receivers)
    aforget_receiver = async_twin(forget_receiver)
    adead_letters = async_twin(dead_letters)
    aretry_dead_letters = async_twin(retry_dead_letters)
    adrop_dead_letters = async_twin(drop_dead_letters)
    astats = async_twin(stats)
    acheck = async_twin(check)
    averify_audit = async_twin(verify_audit)
    aexport_audit = async_twin(export_audit)
    aprune = async_twin(prune)
