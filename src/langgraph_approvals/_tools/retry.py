"""`with_retry` on a gated tool. LangChain's own would take a pause for a failure, and ask again."""

from typing import TYPE_CHECKING

from langchain_core.runnables.retry import RunnableRetry
from langgraph.errors import GraphBubbleUp, is_invalid_resume

if TYPE_CHECKING:
    from tenacity import RetryCallState


def _is_a_pause(error: BaseException | None) -> bool:
    return error is not None and (isinstance(error, GraphBubbleUp) or is_invalid_resume(error))


class GatedRetry(RunnableRetry[object, object]):
    """Retries only the effect's own failures."""

    @property
    def _kwargs_retrying(self) -> dict[str, object]:
        settings = super()._kwargs_retrying
        wanted = settings.get("retry", lambda state: state.outcome.failed)

        def retry(state: "RetryCallState") -> bool:
            error = state.outcome.exception() if state.outcome else None
            return not _is_a_pause(error) and bool(wanted(state))

        return {**settings, "retry": retry}
