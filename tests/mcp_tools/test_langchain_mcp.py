"""A real MCP tool over stdio, loaded by `langchain[mcp]`."""

import pytest
from support.mcp_suite import check_mcp_tool, server_command


@pytest.mark.filterwarnings("ignore::langchain_core._api.LangChainBetaWarning")
async def test_a_gated_mcp_tool_behaves_as_the_original(tmp_path):
    from fastmcp.client.transports import StdioTransport
    from langchain.mcp import MCPAdapter

    log = tmp_path / "effects"
    # Without these, the server looks for a newer release of itself on the internet.
    quiet = {"FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_SHOW_SERVER_BANNER": "false"}
    transport = StdioTransport(**server_command(log), env=quiet, keep_alive=False)
    async with MCPAdapter(transport) as adapter:
        [tool] = await adapter.list_tools()
        await check_mcp_tool(tool, log)
