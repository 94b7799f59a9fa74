from .._store.outbox import prune

__all__ = ["prune"]
