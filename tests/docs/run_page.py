"""Run the Python blocks of one Markdown page, in order and in one namespace.

A block may use `await` at its top level, and the `test_*` functions that it defines are called.
"""

import ast
import asyncio
import inspect
import sys
import types
from pathlib import Path

from pytest_examples import find_examples


def main(page):
    # A real module, so that Pydantic and the checkpointers' serializer can find the page's classes.
    module = sys.modules["page"] = types.ModuleType("page")
    namespace = vars(module)
    sys.path[0] = str(Path.cwd())
    with asyncio.Runner() as runner:

        def finish(result):
            if inspect.iscoroutine(result):
                runner.run(result)

        for block in find_examples(page):
            source = "\n" * block.start_line + block.source  # Tracebacks name the page's lines.
            code = compile(source, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            finish(eval(code, namespace))
            for name in [name for name in namespace if name.startswith("test_")]:
                if inspect.isfunction(namespace[name]):
                    finish(namespace.pop(name)())


if __name__ == "__main__":
    main(sys.argv[1])
