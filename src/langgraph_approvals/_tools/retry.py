"""`with_retry` on a gated tool. LangChain's own would take a pause for a failure, and ask again."""

from typing import Any

from langchain_core.runnables.retry import RunnableRetry
from langgraph.errors import GraphBubbleUp, is_invalid_resume


class GatedRetry(RunnableRetry[Any, Any]):
    """Retries only the effect's own failures."""

    @property
    def _kwargs_retrying(self) -> dict[str, Any]:
        settings = super()._kwargs_retrying
        wanted = settings.get("retry", lambda state: state.outcome.failed)

        def retry(state: Any) -> bool:
            error = state.outcome.exception()
            return not (isinstance(error, GraphBubbleUp) or is_invalid_resume(error)) and bool(
                wanted(state)
            )

        return {**settings, "retry": retry}
