"""Virtual environments for the scripts in this folder, from only Python and pip (or uv)."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit(f"This project needs Python 3.11 or newer, and {sys.executable} is older.")

import tomllib

ROOT = Path(__file__).resolve().parent.parent
HOME = ROOT / ".venvs"
PYPROJECT = (ROOT / "pyproject.toml").read_text(encoding="utf-8")

# One more than the cores, since many tests wait for a process or a server of their own. For the
# same reason, more than four gain little.
PARALLEL = [f"--numprocesses={min((os.cpu_count() or 1) + 1, 4)}", "--dist=worksteal"]

# uv does not compile what it installs. With this set, as in many images, each of the hundreds of
# processes that the checks start would spend seconds compiling LangChain again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def works(*command):
    try:
        return subprocess.run(command, capture_output=True).returncode == 0
    except OSError:
        return False


@functools.cache
def find_uv():
    # A version manager's shim can be on PATH and still not run.
    path = shutil.which("uv")
    return path if path and works(path, "--version") else None


def ensure_uv():
    """Return uv, fetching it where it is missing. Later installs of this process then use it."""
    if not find_uv():
        folder = environment("uv", ["uv"]).parent
        os.environ["PATH"] = os.pathsep.join([str(folder), os.environ["PATH"]])
        find_uv.cache_clear()
    return find_uv()


def program(folder, name):
    """Return the path of a program in a virtual environment."""
    return folder / "Scripts" / f"{name}.exe" if os.name == "nt" else folder / "bin" / name


def project(*extras):
    """Return the installer's arguments for this checkout, editable."""
    return ["--editable", f"{ROOT}[{','.join(extras)}]" if extras else str(ROOT)]


def groups(*names):
    """Return the requirements in some dependency groups, which an old pip cannot read itself."""
    table = tomllib.loads(PYPROJECT)["dependency-groups"]
    return [
        requirement
        for name in names
        for entry in table[name]
        for requirement in ([entry] if isinstance(entry, str) else groups(entry["include-group"]))
    ]


def environment(name, requirements, python=sys.executable):
    """Return the Python of `.venvs/<name>`, which is made again whenever its recipe changes."""
    folder = HOME / name
    inner, stamp = program(folder, "python"), folder / "recipe.txt"
    recipe = "\n".join([os.path.realpath(python), *requirements, PYPROJECT])
    if inner.exists() and stamp.exists() and stamp.read_text(encoding="utf-8") == recipe:
        return inner
    print(f"Setting up {folder} ...", file=sys.stderr, flush=True)
    # Debian's Python can make a virtual environment, but not put pip in it.
    subprocess.run([python, "-m", "venv", "--clear", "--without-pip", folder], check=True)
    if not _install(inner, requirements):
        sys.exit(f"Could not install into {folder}. Mend the error above, and run this again.")
    stamp.write_text(recipe, encoding="utf-8")
    return inner


def _install(python, requirements):
    def install(*command):
        # Standard output belongs to the program that runs afterwards.
        return subprocess.call([*command, "--quiet", *requirements], stdout=sys.stderr) == 0

    if uv := find_uv():
        if install(uv, "pip", "install", "--python", python):
            return True
        print("Trying pip, which may have settings that uv lacks ...", file=sys.stderr)
    if works(python, "-m", "ensurepip"):
        pip = [python, "-m", "pip"]
    else:
        pip = [sys.executable, "-m", "pip", "--python", python]
    return install(*pip, "install", "--disable-pip-version-check")


def become(*command):
    """Hand this process over to a command, with its terminal, signals and exit status."""
    if os.name == "nt":
        sys.exit(subprocess.call(command))
    os.execv(command[0], command)
