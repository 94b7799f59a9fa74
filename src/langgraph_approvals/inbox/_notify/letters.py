from .._store.dead_letters import backlogs, dead_letters, drop, forget, in_trouble, retry

__all__ = ["backlogs", "dead_letters", "drop", "forget", "in_trouble", "retry"]
