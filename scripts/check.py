"""Run every check, or the steps named: `python3 scripts/check.py [--full] [STEP ...]`."""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from environments import (
    HOME,
    PARALLEL,
    PYPROJECT,
    ROOT,
    ensure_uv,
    environment,
    groups,
    program,
    project,
    tomllib,
    works,
)

PYTHONS = ("3.11", "3.13")
PYTEST = ["-m", "pytest", "-q", "--no-skips"]


def run(*command, env=None):
    print("$", *command, flush=True)
    return subprocess.call(command, cwd=ROOT, env=env) == 0


def tool(name):
    python = environment("tools", [*project("all"), *groups("test-core", "lint", "docs")])
    return program(python.parent.parent, name)


def from_conda_forge(package, executable):
    """Install a program under .venvs/ with micromamba, and return its path."""
    path = HOME / f"conda-{package.replace('=', '-')}" / "bin" / executable
    if not path.exists():
        if not shutil.which("micromamba"):
            sys.exit(f"This check needs {package}. Install micromamba, which will fetch it.")
        options = ["--yes", "--quiet", "--override-channels", "--channel=conda-forge"]
        if not run("micromamba", "create", *options, f"--prefix={path.parent.parent}", package):
            sys.exit(f"micromamba could not install {package}: see its error above.")
    return path


def find_python(version):
    name = f"python{version}"
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for path in [shutil.which(name), *sorted(pyenv.glob(f"versions/{version}.*/bin/{name}"))]:
        if path and works(path, "--version"):
            return path
    return from_conda_forge(f"python={version}", name)


def lint(full):
    ruff = tool("ruff")
    return all([run(ruff, "check"), run(ruff, "format", "--check"), run(tool("lint-imports"))])


def types(full):
    return run(tool("mypy"), "--strict", "src")


def docs(full):
    return run(tool("mkdocs"), "build", "--strict")


def tests(full):
    command = [sys.executable, "scripts/test.py", "-q", "--no-skips", "--durations=10"]
    if not full:
        return run(*command, "--slow")
    servers = [from_conda_forge("mongodb", "mongod"), from_conda_forge(*["redis-server"] * 2)]
    path = os.pathsep.join([*(str(server.parent) for server in servers), os.environ["PATH"]])
    # Aegra needs a newer Python than we do, and has pins of its own.
    needs = [*project("postgres"), "aegra-api>=0.11", "langchain", "pytest"]
    needs.append("opentelemetry-instrumentation>=0.50b0")  # or uv takes an old one that fails
    aegra = environment("aegra", needs, find_python("3.12"))
    settings = {"PATH": path, "TEST_AEGRA_PYTHON": str(aegra)}
    return run(*command, "--full", env={**os.environ, **settings})


def matrix(full):
    """Run the gate's tests on each Python, beside the oldest and the newest LangGraph."""
    passed = []
    for version in PYTHONS:
        for age in ("oldest", "newest"):
            if (version, age) == ("{}.{}".format(*sys.version_info), "newest"):
                continue  # The `tests` step is this case.
            if (version, age) != (PYTHONS[-1], "oldest") and not full:
                continue  # That one pair has both the other Python and the other LangGraph.
            needs = groups("test-core", "oldest") if age == "oldest" else groups("test-core")
            python = environment(
                f"{age}-{version}", [*project("postgres"), *needs], find_python(version)
            )
            more = ["--slow", *sorted(ROOT.glob("tests/*/gate"))] if full else []
            passed.append(run(python, *PYTEST, *PARALLEL, ROOT / "tests/kernel", *more))
            if age == "oldest":
                passed.append(run(python, *PYTEST, "--slow", ROOT / "tests/mcp_adapters"))
    return all(passed)


def install(full):
    extras = tomllib.loads(PYPROJECT)["project"]["optional-dependencies"]
    return run(sys.executable, "scripts/check_install.py", *(["core", *extras] if full else []))


STEPS = {step.__name__: step for step in (lint, types, docs, tests, matrix, install)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", metavar="STEP", help=", ".join(STEPS))
    parser.add_argument("--full", action="store_true", help="add soaks and the rarer checkpointers")
    args = parser.parse_args()
    if unknown := [name for name in args.steps if name not in STEPS]:
        parser.error(f"there is no step {unknown[0]!r}: choose from {', '.join(STEPS)}")
    ensure_uv()  # pip would take minutes over the environments
    results = []
    for name in args.steps or STEPS:
        print(f"\n=== {name} ===", flush=True)
        start = time.monotonic()
        results.append((name, STEPS[name](args.full), time.monotonic() - start))
    print()
    for name, passed, seconds in results:
        print(f"{name:8} {'ok' if passed else 'FAILED':6} {seconds:5.0f} s")
    sys.exit(0 if all(passed for _, passed, _ in results) else 1)


if __name__ == "__main__":
    main()
