"""What import-linter cannot see: a front end reaching the store through an attribute."""

import ast
from pathlib import Path

import langgraph_approvals

SOURCE = Path(langgraph_approvals.__file__).parent


def test_the_server_and_the_command_line_reach_no_store():
    files = [*(SOURCE / "server").rglob("*.py"), *(SOURCE / "_cli").rglob("*.py")]
    found = [
        f"{file.name}:{node.lineno}"
        for file in files
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        if isinstance(node, ast.Attribute) and node.attr in ("_store", "store", "database")
    ]
    assert files
    assert found == []
