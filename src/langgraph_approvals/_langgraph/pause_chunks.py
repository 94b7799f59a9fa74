"""Holding back the chunks that tell of a pause, until the run has stored it and ended.

LangGraph streams an interrupt while the run is still open, and people answer it from inside their
loop over the stream. That answer would wait for a run that cannot end until the loop goes on.
The same goes for the chunks that LangGraph gives out when the run is over, like its last values.
"""

from collections.abc import Mapping

_OVER = ("done", "interrupt_before", "interrupt_after", "out_of_steps", "draining")


class PauseChunks:
    """Sorts the chunks of one stream. The arguments are those of `stream`."""

    def __init__(self, stream_mode: object, *, subgraphs: bool, version: object) -> None:
        self.held: list[object] = []
        self._mode = stream_mode
        self._subgraphs = subgraphs
        self._is_typed = version == "v2"
        self._paused: set[object] = set()
        self._loop: object = None

    def holds(self, chunk: object, stream: object) -> bool:
        """`stream` is LangGraph's generator, which has just given this chunk."""
        if self._is_over(stream):
            self.held.append(chunk)
            return True
        ns, mode, data = self._parts(chunk)
        if mode == "debug" and isinstance(data, Mapping) and data.get("type") == "task_result":
            mode, data = "tasks", data.get("payload")
        if self._is_typed and mode == "values":
            is_pause = isinstance(chunk, Mapping) and bool(chunk.get("interrupts"))
        elif not isinstance(data, Mapping):
            is_pause = False
        elif mode == "tasks":
            is_pause = bool(data.get("interrupts"))
        else:
            is_pause = mode != "custom" and "__interrupt__" in data
        # Later values wait too, so that the last to arrive is still the newest.
        if not is_pause and not (mode == "values" and ns in self._paused):
            return False
        self._paused.add(ns)
        self.held.append(chunk)
        return True

    def _is_over(self, stream: object) -> bool:
        # Only the run's loop knows. If it is not found, the run counts as open.
        frame = getattr(stream, "gi_frame", None) or getattr(stream, "ag_frame", None)
        if self._loop is None and frame:
            self._loop = frame.f_locals.get("loop", False)
        return getattr(self._loop, "status", None) in _OVER

    def _parts(self, chunk: object) -> tuple[object, object, object]:
        if self._is_typed and isinstance(chunk, Mapping):
            return chunk["ns"], chunk["type"], chunk["data"]
        has_mode = isinstance(self._mode, list)
        if (has_mode or self._subgraphs) and isinstance(chunk, tuple):
            ns = chunk[0] if self._subgraphs else ()
            return ns, chunk[-2] if has_mode else self._mode, chunk[-1]
        return (), self._mode, chunk
