"""All that touches LangGraph's internals. tests/core/test_langgraph_contract.py pins each fact."""
