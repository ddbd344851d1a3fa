"""The command line. Commands parse, call and print; each imports what it needs only when it runs."""

import errno
import io
import logging
import os
import signal
import socket
import sys
import threading
from pathlib import Path
from typing import Any, NoReturn

import click

from sgdrun import __version__
from sgdrun.cli.commands import COMMANDS
from sgdrun.cli.common import say
from sgdrun.errors import InputError, StudyFailed

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
SILENT_ON_DATA = ("train", "show", "optimum", "plot")  # a run's summary says what was done to the data


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.NoSuchOption as error:
            if error.option_name == "--plugin":
                _fail("--plugin comes before the command, as in: sgdrun --plugin mine.py train ...", 2)
            if not error.possibilities or error.possibilities == ["--help"]:
                _fail(
                    f"there is no option {error.option_name}. Write a setting as key=value, such as alpha=0.1.",
                    2,
                )
            raise
        except InputError as error:
            _fail(str(error), 2)
        except StudyFailed as error:
            _fail(str(error), 1)
        except MemoryError:
            _fail("out of memory. Try dtype=float32, fewer features, or -j 1.", 1)
        except BrokenPipeError:
            raise  # click ends quietly, as `| head` expects
        except OSError as error:
            remedy = (
                "Free some space and run it again"
                if error.errno in NO_ROOM
                else "Check the path and its permissions"
            )
            place = f"{error.filename}: " if error.filename else ""
            _fail(
                f"{place}{error.strerror or error}. {remedy}; stored results are unharmed.",
                1 if error.errno in NO_ROOM else 2,
            )


def _fail(message: str, status: int) -> NoReturn:
    say(f"Error: {message}", err=True)
    sys.exit(status)


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), err=True)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, prog_name="sgdrun")
@click.option(
    "--plugin",
    "plugins",
    metavar="FILE",
    type=click.Path(path_type=Path),
    multiple=True,
    help="Run this Python file first, for the methods that it registers; may be repeated.",
)
@click.pass_context
def cli(context: click.Context, plugins: tuple[Path, ...]) -> None:
    """Experiments with stochastic gradient descent on linear models.

    \b
    To begin:  sgdrun init && sgdrun train configs/alg4.yaml && sgdrun plot
    Your data: sgdrun train data=houses.csv target=price model=least-squares
    """
    logger = logging.getLogger("sgdrun")
    logger.setLevel(logging.INFO)
    logger.handlers = [_ToStandardError()]
    if context.invoked_subcommand in SILENT_ON_DATA:
        logger.handlers[0].addFilter(lambda record: record.name != "sgdrun.notices")
    for path in plugins:
        from sgdrun.methods.plugins import load_file

        load_file(path)


for _command in COMMANDS:
    cli.add_command(_command)


def _stop_at_once_on_signals() -> None:
    """All stored files survive a kill at any moment, so an interrupt has nothing to tidy.

    A Python handler would wait for the main thread to leave a library call. A thread of its own does not.
    """
    listener, speaker = socket.socketpair()
    speaker.setblocking(False)
    signal.set_wakeup_fd(speaker.fileno())
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)

    def wait() -> None:
        with listener, speaker:
            while listener.recv(1)[0] not in (signal.SIGINT, signal.SIGTERM):
                pass
            try:
                os.write(2, b"\nInterrupted. Give the same command to go on.\n")
            finally:
                os._exit(130)

    threading.Thread(target=wait, daemon=True).start()


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a console without α or − shows an escape in their place
            stream.reconfigure(errors="backslashreplace")
    _stop_at_once_on_signals()
    # After an interrupt joblib's helper process tidies up, which is as planned and needs no warning.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")
    cli()
