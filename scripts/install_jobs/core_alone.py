"""With no extra installed, whatever needs one says which."""

import shutil
import subprocess
import sys
from pathlib import Path


def fails_naming(wanted, *command):
    done = subprocess.run(command, capture_output=True, text=True)
    # Of a traceback, only the error's own message counts: the frames name the module anyway.
    message = done.stderr.rpartition("Error: ")[2]
    assert done.returncode != 0, command
    assert wanted in message and "No module named" not in message, (command, done.stderr)


GATE_A_JSON_SCHEMA_TOOL = """
from langchain_core.tools import StructuredTool
from langgraph_approvals import requires_approval
schema = {"type": "object", "properties": {}}
requires_approval(StructuredTool(name="a", description="A.", args_schema=schema, func=print))
"""

fails_naming("jsonschema", sys.executable, "-c", GATE_A_JSON_SCHEMA_TOOL)
fails_naming("langchain", sys.executable, "-c", "import langgraph_approvals.middleware")
fails_naming("terminal", sys.executable, "-c", "from langgraph_approvals import terminal")
fails_naming("inbox", sys.executable, "-c", "from langgraph_approvals.inbox import Inbox")
fails_naming("server", sys.executable, "-c", "from langgraph_approvals.server import create_app")
fails_naming("inbox", shutil.which("approvals", path=Path(sys.executable).parent), "--help")
