"""Install the package as a user would, and use it: `python3 scripts/check_install.py [EXTRA ...]`.

Builds the sdist and, from it, the wheel. Then installs the core alone, each extra alone and `all`
into clean environments outside the checkout, from the wheel. The core and `all` are also installed
from a git URL, and so is every extra that you name.

Each environment runs the jobs that it should be able to do. A job is a script in
scripts/install_jobs/ that is named after its extra and fails by raising: to add one, add the file.
`core.py` runs everywhere, and `core_alone.py` only where no extra is installed.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from environments import PYPROJECT, ROOT, ensure_uv, program, tomllib

JOBS = ROOT / "scripts" / "install_jobs"
EXTRAS = tomllib.loads(PYPROJECT)["project"]["optional-dependencies"]
# Nothing may lead a job back to the checkout, or on to a tracing service.
ENV = {k: v for k, v in os.environ.items() if not re.match("PYTHONPATH|LANG(SMITH|CHAIN)_", k)}


class Failed(Exception):
    pass


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, env=ENV, capture_output=True, text=True, timeout=900)
    if done.returncode:
        raise Failed(f"$ {' '.join(map(str, command))}\n{done.stdout}{done.stderr}")
    return done.stdout


def brought_by(extra):
    """Return an extra and all the extras that it includes."""
    named = re.findall(r"langgraph-approvals\[(.+?)\]", " ".join(EXTRAS[extra]))
    return {extra}.union(*(brought_by(name) for names in named for name in names.split(",")))


def jobs_for(extra):
    names = ["core", "core_alone"] if extra == "core" else ["core", *sorted(brought_by(extra))]
    return [JOBS / f"{name}.py" for name in names if (JOBS / f"{name}.py").exists()]


def snapshot(folder):
    """Commit the working tree, less what git ignores, to a new repository."""
    listing = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listing.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    settings = ["-c", "user.name=check", "-c", "user.email=check@example.invalid"]
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", *settings, "commit", "--no-gpg-sign", "--no-verify", "-m", "Snapshot", cwd=folder)
    return folder


def check(uv, folder, extra, url, options):
    folder.mkdir()
    python = program(folder / "env", "python")
    name = "langgraph-approvals" if extra == "core" else f"langgraph-approvals[{extra}]"
    try:
        run(uv, "venv", "--python", sys.executable, "env", cwd=folder)
        run(uv, "pip", "install", "--python", python, *options, f"{name} @ {url}", cwd=folder)
        for job in jobs_for(extra):
            # -P keeps the jobs' folder off sys.path, where jsonschema.py would hide the package.
            run(python, "-P", job, cwd=tempfile.mkdtemp(dir=folder))
    except Failed as failure:
        print(f"FAILED {folder.name}\n{failure}", flush=True)
        return False
    print(f"ok     {folder.name}: {', '.join(job.stem for job in jobs_for(extra))}", flush=True)
    return True


def main(extras):
    if unknown := set(extras) - {"core", *EXTRAS}:
        sys.exit(f"There is no extra {min(unknown)!r}. Choose from: core, {', '.join(EXTRAS)}.")
    uv = ensure_uv()
    with tempfile.TemporaryDirectory(prefix="approvals-install-") as name:
        scratch = Path(name)
        source = snapshot(scratch / "source")
        run(uv, "build", "--python", sys.executable, "--out-dir", "dist", source, cwd=scratch)
        [wheel], [sdist] = scratch.glob("dist/*.whl"), scratch.glob("dist/*.tar.gz")
        urls = {"wheel": wheel.as_uri(), "git": f"git+{source.as_uri()}"}
        cases = [
            (scratch / f"{extra}-from-{kind}", extra, url, [])
            for extra in extras or ["core", *EXTRAS]
            for kind, url in urls.items()
            if extras or kind == "wheel" or extra in ("core", "all")
        ]
        floors = ["--resolution=lowest-direct", "--requirements", source / "pyproject.toml"]
        cases += [
            (scratch / "core-from-sdist", "core", sdist.as_uri(), []),
            (scratch / "core-on-oldest-dependencies", "core", urls["wheel"], floors),
        ]
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
            passed = list(pool.map(lambda case: check(uv, *case), cases))
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except Failed as failure:
        sys.exit(str(failure))
