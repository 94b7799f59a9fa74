"""An MCP server over stdio. Each effect adds a line to the file that its argument names."""

import sys

try:
    from fastmcp import FastMCP
except ImportError:  # beside langchain-mcp-adapters, which has the older SDK
    from mcp.server.fastmcp import FastMCP

server = FastMCP("shop")


@server.tool()
def refund(order_id: str, amount: int = 10) -> dict[str, int]:
    """Refund an order."""
    with open(sys.argv[1], "a", encoding="utf-8") as log:
        print(order_id, amount, file=log)
    if order_id == "broken":
        raise ValueError("the bank said no")
    return {"refunded": amount}


def status(order_id: str) -> str:
    """Look an order up."""
    return "shipped"


if __name__ == "__main__":
    if "--with-status" in sys.argv:
        server.tool(annotations={"readOnlyHint": True})(status)
    server.run()
