"""`Inbox.attach`, and the types of those of its arguments that may be callables."""

from collections.abc import Awaitable, Callable, Mapping
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeAlias, TypeVar, Union

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from pydantic import BaseModel

from ..._gate.tenancy import KeptTenant, TenantSource
from ..._langgraph.hosts import HOSTS, Hosts
from ..._langgraph.leased_graph import Graph, leased, unleased
from ..._langgraph.run import BARE_ANSWERS
from ..._ledger.protocol import INBOX_KEY, Supplied
from ..._model.request import ApprovalRequest
from .._store import jobs
from .._store.ledger import InboxAttachment
from .._store.store import Store
from .graphs import Attached, Resumed
from .own_runs import OwnRuns
from .position import MARK
from .resources import WorkerResources

if TYPE_CHECKING:
    from langgraph_sdk.client import SyncLangGraphClient

T = TypeVar("T")


class Dataclass(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]


FromRequest: TypeAlias = Callable[[ApprovalRequest], T | Awaitable[T]]
"""A callable, sync or async, that makes something from the request that a worker is resuming."""

Context: TypeAlias = Mapping[str, object] | Dataclass | BaseModel
"""An instance of what LangGraph takes as a graph's `context_schema`."""

TenantOption: TypeAlias = Callable[[RunnableConfig], str | Awaitable[str]]
ContextOption: TypeAlias = Context | FromRequest[Context | None]
ConfigOption: TypeAlias = Mapping[str, object] | FromRequest[Mapping[str, object] | None]
ServerOption: TypeAlias = Union[str, "SyncLangGraphClient", FromRequest["SyncLangGraphClient"]]


G = TypeVar("G", bound=Graph)
_MAX_GRAPH_NAME = 200


def attach(
    resources: WorkerResources,
    graph: G,
    *,
    name: str,
    context: object,
    config: Mapping[str, object] | Callable[[ApprovalRequest], object] | None,
    on_resumed: Callable[[Resumed], object] | None,
    server: object,
    busy_timeout: timedelta,
    finish_approved: bool,
    bare_answers: bool = False,
    hosts: Mapping[str, object] | None = None,
    tenant: object = None,
) -> G:
    if not isinstance(graph, Pregel):
        raise TypeError("attach() takes a compiled graph: builder.compile(checkpointer=...).")
    if not isinstance(name, str) or not 0 < len(name) <= _MAX_GRAPH_NAME:
        raise ValueError(f"name must be text of 1 to {_MAX_GRAPH_NAME} characters.")
    if not (config is None or isinstance(config, Mapping) or callable(config)):
        raise TypeError("config must be a dict, or a callable that makes one from a request.")
    if not (on_resumed is None or callable(on_resumed)):
        raise TypeError("on_resumed must be a callable that takes a Resumed.")
    if not isinstance(busy_timeout, timedelta):
        raise TypeError("busy_timeout must be a timedelta, such as timedelta(seconds=60).")
    if busy_timeout < timedelta(0):
        raise ValueError("busy_timeout cannot be negative. With timedelta(0), a run never waits.")
    if not isinstance(finish_approved, bool):
        raise TypeError("finish_approved must be True or False.")
    if not isinstance(bare_answers, bool):
        raise TypeError("bare_answers must be True or False.")
    if not isinstance(hosts := {} if hosts is None else hosts, Mapping) or not all(
        isinstance(key, str) and isinstance(each, Pregel | ToolNode) for key, each in hosts.items()
    ):
        raise TypeError('hosts must map names to compiled graphs or ToolNodes: {"name": agent}.')
    on_server = None
    if server is not None:
        from .server import opener

        on_server = opener(server)
    tenants = _tenant_source(resources.store, name, tenant, on_server=on_server is not None)
    supplied = _supplied(graph, config, context)
    own = graph.checkpointer
    attachment = InboxAttachment(
        resources.store,
        name,
        tenants=tenants,
        supplied=supplied,
        checkpointer=own if isinstance(own, BaseCheckpointSaver) and not on_server else None,
    )
    entries = {INBOX_KEY: attachment, BARE_ANSWERS: bare_answers}
    entries[HOSTS] = None if on_server else Hosts(graph, hosts)
    plain = unleased(graph).with_config(configurable=entries)
    attached = resources.graphs[name] = Attached(
        graph=plain, on_server=on_server, context=context, config=config, on_resumed=on_resumed
    )
    resources.sweep.start_afresh()
    if on_server:
        return plain
    timeout = busy_timeout.total_seconds()
    return leased(plain, OwnRuns(resources, name, attached, timeout, finish_approved))


def _tenant_source(
    store: Store, graph: str, tenant: object, *, on_server: bool
) -> TenantSource | None:
    if tenant is None:
        return None
    if not callable(tenant):
        raise TypeError(
            "tenant must be a callable that takes the run's config, such as "
            'lambda config: config["configurable"]["merchant"].'
        )
    return TenantSource(tenant, partial(_of_resume, store, graph) if on_server else None)


def _of_resume(
    store: Store, graph: str, thread_id: str, metadata: Mapping[str, object]
) -> KeptTenant | None:
    """Any client can send metadata. So it only names a resume, and the inbox says whose that is."""
    token = metadata.get(MARK)
    tenants = (
        jobs.tenants_of_resume(store, graph, thread_id, token) if isinstance(token, str) else []
    )
    return KeptTenant(thread_id, next(filter(None, tenants), None)) if tenants else None


def _supplied(graph: Graph, config: object, context: object) -> Supplied:
    has_context = context is not None
    if callable(config):
        return Supplied(has_context, keys=None)
    keys = {*(graph.config or {}).get("configurable", {})}
    if isinstance(config, Mapping):
        # LangGraph moves a key that it does not know into `configurable`.
        keys.update(config, config.get("configurable", {}))
    return Supplied(has_context, frozenset(keys))
