"""`tenant=` of `attach`."""

from collections.abc import Mapping
from functools import partial

from ..._gate.tenancy import KeptTenant, TenantSource
from .._store import resumes
from .._store.writing import Store
from .position import MARK


def tenant_source(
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
    tenants = resumes.tenants(store, graph, thread_id, token) if isinstance(token, str) else []
    return KeptTenant(thread_id, next(filter(None, tenants), None)) if tenants else None
