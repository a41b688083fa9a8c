"""Declares the `moorage` command.

Each subcommand imports its own code. Importing the server takes a second and 65 MB, which `--help` and `run` should
not pay.
"""

import asyncio
import gc
import os
import sys
import time
from importlib import metadata
from pathlib import Path
from typing import Annotated, NoReturn

from typer import Argument, Context, Option, Typer

from broker.errors import RequestError, StartupError

Url = Annotated[str | None, Option("--url", metavar="URL", help="The server, if not this home's. [env: MOORAGE_URL]")]

cli = Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


def main() -> None:
    try:
        cli(prog_name="moorage")
    except (StartupError, OSError) as error:
        _fail(error, 1)


@cli.callback(invoke_without_command=True)
def start(
    context: Context,
    host: Annotated[str | None, Option(metavar="H", help="The address to listen on. [default: 127.0.0.1]")] = None,
    port: Annotated[str | None, Option(metavar="P", help="The port; 0 takes a free one. [default: 3001]")] = None,
    workspace: Annotated[str, Option(metavar="DIR", help="The folder that new sessions work in.")] = ".",
    no_open: Annotated[bool, Option("--no-open", help="Print the sign-in link without opening it.")] = False,
    reload: Annotated[bool, Option("--reload", help="Restart when Moorage's own code changes.")] = False,
    version: Annotated[bool, Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """Give an AI agent a computer, and watch and steer it from any browser.

    Without a command, it starts the server. Settings come from MOORAGE_* variables.

    \b
    Examples:
      moorage --workspace ~/code/shop
      moorage run "Why does the build fail?"
      moorage doctor
      moorage backup ~/moorage.tar.gz
    """
    if version:
        print(f"moorage {metadata.version('moorage')}")
        context.exit()
    if context.invoked_subcommand:
        if host or port or workspace != "." or reload:
            context.fail("Options before a command are for serving. Put a command's own after it, or set MOORAGE_*.")
        return
    if reload:
        from server.startup.reload import supervise

        supervise([argument for argument in sys.argv[1:] if argument != "--reload"])
    else:
        gc.disable()  # Until the server runs: collecting during the imports would add a fifth to the start.
        from server.serve import start_server
        from server.settings import Settings

        start_server(Settings.read(host=host, port=port), _workspace(workspace), open_browser=not no_open)


@cli.command()
def run(
    prompt: Annotated[
        list[str] | None,
        Argument(metavar="PROMPT", help="The prompt. What is piped is added to it, or replaces a `-`."),
    ] = None,
    session: Annotated[str | None, Option("--session", "-s", metavar="ID", help="Continue this session.")] = None,
    latest: Annotated[bool, Option("--continue", "-c", help="Continue this folder's latest session.")] = False,
    model: Annotated[str | None, Option("--model", "-m", metavar="PROVIDER/ID", help="The model to use.")] = None,
    mode: Annotated[str | None, Option("--mode", metavar="M", help="full, edits, ask, plan or read_only.")] = None,
    sandbox: Annotated[str | None, Option("--sandbox", metavar="S", help="off, workspace or offline.")] = None,
    workspace: Annotated[str | None, Option(metavar="DIR", help="The folder to work in, if not this one.")] = None,
    worktree: Annotated[bool, Option("--worktree", help="Work on a new branch, in a worktree.")] = False,
    files: Annotated[list[Path] | None, Option("--file", "-f", metavar="FILE", help="Attach it. Repeatable.")] = None,
    timeout: Annotated[float | None, Option(metavar="SECONDS", help="Stop the turn after this long.")] = None,
    url: Url = None,
    standalone: Annotated[bool, Option("--standalone", help="Need no server, and keep no session.")] = False,
    export: Annotated[Path | None, Option(metavar="FILE", help="Save the session, for `moorage import`.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the turn's events as JSON lines.")] = False,
    as_result: Annotated[bool, Option("--result", help="Print one JSON object: the outcome, text and cost.")] = False,
) -> None:
    """Run a prompt, and print the answer.

    \b
    Exit status:
      0    the turn finished
      1    the turn ended with an error
      2    the prompt could not be sent, or the server did not come back
      3    the turn was stopped from another client
      4    the turn needed a person, and there was no terminal
      5    the model declined
      124  --timeout stopped the turn
      130  Ctrl-C stopped the turn (143: SIGTERM)
    """
    from server.cli.run import RunCommand, RunOptions

    options = RunOptions(
        words=prompt or (),
        session=session,
        latest=latest,
        model=model,
        mode=mode,
        sandbox=sandbox,
        workspace=workspace,
        worktree=worktree,
        files=files or (),
        timeout=timeout,
        url=url,
        standalone=standalone,
        export=export,
        as_json=as_json,
        as_result=as_result,
    )
    sys.exit(RunCommand(options).run())


@cli.command()
def sessions(
    action: Annotated[str, Argument(metavar="[list|show|follow|stop]")] = "list",
    id: Annotated[str | None, Argument(metavar="[ID]")] = None,
    limit: Annotated[int, Option(min=1, metavar="N", help="How many sessions to list.")] = 30,
    archived: Annotated[bool, Option("--archived", help="List the archived ones.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print JSON lines.")] = False,
    url: Url = None,
) -> None:
    """List the server's sessions, or show, follow or stop one.

    \b
    Examples:
      moorage sessions
      moorage sessions show ID      print the conversation
      moorage sessions follow ID    print what it does until it is idle; Ctrl-C only leaves
      moorage sessions stop ID      stop its turn
    """
    from server.cli import sessions as commands
    from server.cli.client import ServerAddress
    from server.settings import Settings

    try:
        if action not in ("list", "show", "follow", "stop") or (action == "list") != (id is None):
            raise RequestError("invalid", "Give `list`, or `show`, `follow` or `stop` with a session's id.")
        server = ServerAddress(Settings.read(url=url))
        if id is None:
            commands.list_sessions(server, limit=limit, archived=archived, as_json=as_json)
        elif action == "show":
            commands.show(server, id, as_json=as_json)
        elif action == "follow":
            sys.exit(asyncio.run(commands.follow(server, id, as_json=as_json)).status)
        else:
            commands.stop(server, id)
    except (StartupError, RequestError) as error:
        _fail(error, 2)


@cli.command("import")
def import_sessions(
    paths: Annotated[
        list[Path] | None, Argument(metavar="PATH", help="Files or folders. By default, Pi's sessions folder.")
    ] = None,
    again: Annotated[bool, Option("--again", help="Also import files that have been imported before.")] = False,
    url: Url = None,
) -> None:
    """Import Pi's sessions, or exported ones, into the running server.

    \b
    Exit status:
      0  every file was imported, now or earlier
      1  some files were refused
      2  the import could not start or continue
    """
    from server.cli.client import ServerAddress
    from server.cli.import_sessions import import_files, session_files
    from server.settings import Settings

    try:
        settings = Settings.read(url=url)
        files = session_files(paths or [], settings.pi_dir)
        sys.exit(0 if import_files(ServerAddress(settings), files, again=again) else 1)
    except (StartupError, RequestError) as error:
        _fail(error, 2)


@cli.command()
def token(
    plain: Annotated[bool, Option("--plain", help="Print the token alone, for a script.")] = False,
    pair: Annotated[bool, Option("--pair", help="Print a QR code and a link that works once, for 2 minutes.")] = False,
    url: Url = None,
) -> None:
    """Print the sign-in link."""
    from server.cli.token import print_link, print_pairing
    from server.settings import Settings

    try:
        if pair and plain:
            raise RequestError("invalid", "Give either --plain or --pair.")
        if pair:
            print_pairing(Settings.read(url=url))
        else:
            print_link(Settings.read(url=url), token_only=plain)
    except RequestError as error:
        _fail(error, 1)


@cli.command()
def backup(
    file: Annotated[Path | None, Argument(help="By default, moorage-DATE-TIME.tar.gz in this folder.")] = None,
) -> None:
    """Save the home to one file, also while the server runs."""
    from broker.sessions.maintenance import back_up
    from server.settings import Settings

    settings = Settings.read()
    target = file or Path()
    if target.is_dir():
        target /= time.strftime("moorage-%Y%m%d-%H%M%S.tar.gz")
    back_up(settings.home, settings.database_url, target)
    print(f"Saved {settings.home} to {target}. It holds your keys, so keep it private.")
    if settings.database_url:
        print("The sessions are in PostgreSQL, and not in this file: save them with pg_dump.")
    if settings.secrets_key:
        print("Keep MOORAGE_SECRETS_KEY too. It is not in this file, and the keys cannot be read without it.")


@cli.command()
def restore(file: Annotated[Path, Argument(help="A file that `moorage backup` wrote.")]) -> None:
    """Replace the home with a backup, and keep the old one beside it."""
    from broker.sessions import maintenance
    from broker.state.folder import TOKEN_FILE
    from server.settings import Settings

    settings = Settings.read()
    old = maintenance.restore(settings.home, file)
    print(f"Restored {settings.home} from {file}." + (f" The old home is now {old}." if old else ""))
    if old and (old / TOKEN_FILE).is_file():
        print("The token is still the old home's, since the backup's may have been rotated.")
    print("At the next start, turns that were open are ended, and waiting messages are held until you send them.")
    if settings.database_url:
        print("The sessions are in PostgreSQL, and not in this file: put them back with pg_restore.")


@cli.command()
def migrate() -> None:
    """Copy the home's SQLite database into PostgreSQL, and seal its keys with MOORAGE_SECRETS_KEY.

    Stop the server first, and give this command the settings that it will start with. It can be repeated.
    """
    from server.cli.migrate import migrate_home
    from server.settings import Settings

    migrate_home(Settings.read())


@cli.command()
def doctor(url: Url = None) -> None:
    """Check what Moorage needs, and say how to fix what is missing.

    The status is 1 if the agent could not work at all, and 0 if at most an optional part is missing.
    """
    from server.cli.doctor import examine
    from server.settings import Settings

    sys.exit(0 if examine(Settings.read(url=url)) else 1)


@cli.command()
def setup() -> None:
    """Download Chromium, and install the desktop's packages."""
    from server.cli.setup import set_up
    from server.settings import Settings

    sys.exit(0 if set_up(Settings.read()) else 1)


@cli.command()
def service(
    workspace: Annotated[str, Option(metavar="DIR", help="The folder that new sessions work in.")] = ".",
    show: Annotated[bool, Option("--print", help="Print the unit, and write nothing.")] = False,
) -> None:
    """Write a systemd user unit that keeps Moorage running."""
    from server.cli.service import unit, write_service
    from server.settings import Settings

    Settings.read()
    print(unit(_workspace(workspace)) if show else write_service(_workspace(workspace)), end="")


def _workspace(typed: str) -> Path:
    folder = os.path.expanduser(typed)
    if not os.path.isdir(folder):
        raise StartupError(f"--workspace is {typed!r}, which is not a folder.")
    return Path(folder).resolve()


def _fail(error: Exception, status: int) -> NoReturn:
    print("moorage:", *str(error).split(), file=sys.stderr)
    sys.exit(status)
