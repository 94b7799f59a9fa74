"""Finding the running task, whatever config a caller passes to a tool."""

from langchain_core.runnables import RunnableConfig, ensure_config


def with_task(config: RunnableConfig | None) -> RunnableConfig:
    """The call's config. A `configurable` of the caller's own must not hide the running task."""
    if config and "__pregel_call" in config.get("configurable", {}):
        return config
    of_task = {
        key: value
        for key, value in ensure_config()["configurable"].items()
        if key.startswith(("__", "checkpoint_")) or key in ("thread_id", "requested_by")
    }
    merged = ensure_config(config)
    merged["configurable"] = {**merged["configurable"], **of_task}
    return merged
