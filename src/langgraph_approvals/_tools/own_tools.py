"""The tools that this library gives an agent."""

from langchain_core.tools import StructuredTool


class OwnTool(StructuredTool):
    """It starts no effect, so no pattern of a middleware gates it. Its exact name still does.

    A class and not metadata, which a remote tool's server could supply.
    """
