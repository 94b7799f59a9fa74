"""Dropping the contents of finished requests. Their skeletons stay, and so does the chain."""

import logging
from datetime import timedelta

from ..._model.limits import MAX_NAME
from .._store import pruning, wiping
from .._store.store import Store
from .._streaming import Progress

logger = logging.getLogger("langgraph_approvals")

_BATCH = 200  # calls in one transaction, during which every other writer waits


def prune(
    store: Store,
    older_than: timedelta,
    *,
    by: str | None = None,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> int:
    if not isinstance(older_than, timedelta):
        raise TypeError("older_than must be a timedelta, such as timedelta(days=90).")
    if older_than < timedelta(0):
        raise ValueError("older_than cannot be negative.")
    if by is not None and (not isinstance(by, str) or len(by) > MAX_NAME):
        raise ValueError(f"by must be a name of at most {MAX_NAME} characters.")
    try:
        before = store.now() - older_than
    except OverflowError:
        return 0
    total = pruning.count_finished(store, before) if progress else 0
    done = 0
    pruned = 0
    last = ""
    while ids := pruning.finished(store, before, after=last, limit=_BATCH):
        if dry_run:
            pruned += pruning.count_requests(store, ids)
        else:
            pruned += pruning.empty(store, ids, before, by)
        last = ids[-1]
        done += len(ids)
        if progress:
            progress(done, max(done, total))
    # Also if nothing was pruned, so that a second prune finishes what the first could not.
    if not dry_run and not wiping.wipe(store.database):
        logger.warning(
            "The files of %s may still have pruned bytes: a long read or write is in the way, or "
            "the disk has no room for two more copies of the inbox. Prune again after that.",
            store.database,
        )
    return pruned
