"""Run an example in an environment of its own: `python3 scripts/example.py [NAME] [flags]`.

NAME is a file in examples/, and `returns_agent` by default. The flags go to the example.
"""

import re
import sys
from pathlib import Path

from environments import ROOT, become, environment, project, tomllib


def needs(path):
    """Return the dependencies in a file's `# /// script` comment, or None if it has none."""
    found = re.search(r"(?ms)^# /// script$(.*?)^# ///$", path.read_text(encoding="utf-8"))
    return found and tomllib.loads(re.sub(r"(?m)^# ?", "", found[1]))["dependencies"]


def main(flags):
    name = Path(flags.pop(0)).stem if flags and flags[0][:1] != "-" else "returns_agent"
    examples = {path.stem: path for path in sorted(ROOT.glob("examples/*.py")) if needs(path)}
    if name not in examples:
        sys.exit(f"There is no example {name!r}. Choose from: {', '.join(examples)}.")
    requirements = []
    for need in needs(examples[name]):
        ours = re.fullmatch(r"langgraph-approvals(?:\[(.+)\])?", need)
        requirements += project(*filter(None, ours.groups())) if ours else [need]
    become(environment(name, requirements), examples[name], *flags)


if __name__ == "__main__":
    main(sys.argv[1:])
