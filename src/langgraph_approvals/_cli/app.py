"""The group of commands, the options that they all take, and their errors."""

import io
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import click

from .output import EXPECTED, explain
from .session import Session

# Each is a click command or group in a module of this package, loaded when it is used. `--help`
# loads them all, so a module imports a further extra only inside its functions. Every command is
# given `--db` and `--json`, and finds them on the `Session` (`@click.pass_obj`).
COMMANDS = {
    "list": "looking:list_requests",
    "show": "looking:show",
    "attention": "looking:attention",
    "review": "review:review",
    "approve": "deciding:approve",
    "reject": "deciding:reject",
    "edit": "deciding:edit",
    "respond": "deciding:respond",
    "settle": "deciding:settle",
    "retry": "operating:retry",
    "pause": "operating:pause",
    "unpause": "operating:unpause",
    "worker": "worker:worker",
    "serve": "serve:serve",
    "reviewers": "reviewers:reviewers",
    "demo": "demo:demo",
    "notifications": "notifications:notifications",
    "stats": "stats:stats",
    "audit": "audit:audit",
    "prune": "audit:prune",
}


def _remember(context: click.Context, option: click.Parameter, value: Any) -> None:
    session = context.ensure_object(Session)
    if option.name == "db" and value is not None:
        session.db = value
    elif value:
        session.json = True


def _with_common_options(command: click.Command) -> click.Command:
    common: dict[str, dict[str, Any]] = {
        "--db": {
            "metavar": "URL",
            "help": "The inbox: a URL, or a SQLite file. Default: APPROVALS_DB, or approvals.db.",
        },
        "--json": {"is_flag": True, "help": "Print JSON, for scripts."},
    }
    taken = {name for param in command.params for name in param.opts}
    command.params += [
        click.Option([name], expose_value=False, callback=_remember, **settings)
        for name, settings in common.items()
        if name not in taken
    ]
    for inner in getattr(command, "commands", {}).values():
        _with_common_options(inner)
    return command


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, _, name = COMMANDS[cmd_name].partition(":")
        return _with_common_options(getattr(import_module(f".{module}", __package__), name))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="langgraph-approvals")
def approvals() -> None:
    """Decide, resume and audit the requests in an inbox.

    An ID may be cut short, as long as only one request starts that way. Whoever can open the
    database is trusted: --by and --role are your own word.
    """


_with_common_options(approvals)


def run(args: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal need not be UTF-8
    session = Session()
    try:
        status = approvals.main(args, "approvals", standalone_mode=False, obj=session)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.Abort:
        click.echo("Interrupted.", err=True)
        return 130
    except EXPECTED as error:
        click.echo(f"Error: {explain(error)}", err=True)
        return error.exit_code if isinstance(error, click.ClickException) else 1
    finally:
        session.close()
    return status if isinstance(status, int) else 0
