"""Checkpointers that each lack something, as some published ones do."""

import re
import threading
import time
from copy import deepcopy
from functools import partial
from types import SimpleNamespace

from langgraph.checkpoint.memory import InMemorySaver


def _where(config):
    names = ("thread_id", "checkpoint_ns", "checkpoint_id")
    return tuple(config["configurable"].get(name) for name in names)


def _is_ours(config):
    return config["configurable"].get("checkpoint_ns", "").startswith("approvals:")


class LastWins(InMemorySaver):
    def __init__(self):
        super().__init__()
        self._lock = threading.Lock()

    def put_writes(self, config, writes, task_id, task_path=""):
        time.sleep(0.005)  # a round trip, in which another writer can look at the slot
        with self._lock:
            self.writes.get(_where(config), {}).pop((task_id, 0), None)
            super().put_writes(config, writes, task_id, task_path)

    def get_tuple(self, config):
        with self._lock:
            return super().get_tuple(config)


class Lagging(InMemorySaver):
    """The first read after each write is from before it."""

    def __init__(self):
        super().__init__()
        self._stale = {}

    def put_writes(self, config, writes, task_id, task_path=""):
        if _is_ours(config):
            self._stale[_where(config)] = super().get_tuple(config)
        super().put_writes(config, writes, task_id, task_path)

    def get_tuple(self, config):
        return self._stale.pop(_where(config), None) or super().get_tuple(config)


class LaggingLastWins(Lagging, LastWins):
    pass


class KeepsOneWrite(InMemorySaver):
    def put_writes(self, config, writes, task_id, task_path=""):
        self.writes.pop(_where(config), None)
        super().put_writes(config, writes, task_id, task_path)


class NeverOverwrites(InMemorySaver):
    def put_writes(self, config, writes, task_id, task_path=""):
        if not (_is_ours(config) and (task_id, -4) in self.writes[_where(config)]):
            super().put_writes(config, writes, task_id, task_path)


class ListsOnlyTheRoot(InMemorySaver):
    def list(self, config, **options):
        where = {"checkpoint_ns": "", **config["configurable"]}
        return super().list({"configurable": where}, **options)


class NeedsBeforeToExist(InMemorySaver):
    def list(self, config, *, before=None, **options):
        if before and before["configurable"]["checkpoint_id"].startswith("00000000"):
            return iter(())
        return super().list(config, before=before, **options)


class CannotList(InMemorySaver):
    def list(self, config, **options):
        raise NotImplementedError


class BaseRedisSaver(LastWins):
    """What we use of Redis's saver, with its ways: see `_ledger/redis_slots.py`."""

    ttl_config = None
    checkpoint_writes_index = SimpleNamespace(name="writes")

    def __init__(self):
        super().__init__()
        self._redis = _Redis()

    def _make_redis_checkpoint_writes_key(self, *parts):
        return ":".join(map(str, ["write", *parts]))

    def put(self, config, checkpoint, metadata, new_versions):
        where = dict(zip(("thread_id", "checkpoint_ns", "checkpoint_id"), _where(config)))  # noqa: B905
        return super().put({"configurable": where}, checkpoint, metadata, new_versions)

    def list(self, config, *, filter=None, before=None, limit=None):
        if filter:
            raise ValueError("Unsupported filter key")
        return super().list({"configurable": {"thread_id": _where(config)[0]}}, limit=limit)


class _Redis:
    def __init__(self):
        self.documents = {}

    def pipeline(self, transaction):
        queued = []

        def set(key, path, document, nx):
            store = self.documents.setdefault if nx else self.documents.__setitem__
            queued.append(partial(store, key, deepcopy(document)))

        def get(key):
            queued.append(partial(self.documents.get, key))

        return SimpleNamespace(
            json=lambda: SimpleNamespace(set=set, get=get),
            execute=lambda: [command() for command in queued],
        )

    def execute_command(self, name, index, query, *options):
        tags = re.findall(r"@(\w+):\{((?:\\.|\w)*)\}", query)
        keys = [
            key.encode()
            for key, document in [*self.documents.items()]
            if all(
                value.replace("\\", "").lower() in document[tag].lower().split(",")
                for tag, value in tags
            )
        ]
        return [len(keys), *keys]
