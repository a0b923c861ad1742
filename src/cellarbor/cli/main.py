"""The `cellarbor` command: finds the subcommands, and turns errors into one line."""

import logging
import pkgutil
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import click

from cellarbor._errors import CellarborError, OutOfTime, full_disk_behind

_EXIT_INTERRUPTED = 130
_EXIT_TRY_AGAIN = 75


class _Commands(click.Group):
    """Each public module of this package holds one command."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        modules = pkgutil.iter_modules([str(Path(__file__).parent)])
        return sorted(m.name for m in modules if m.name != "main" and not m.name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        return import_module(f"{__package__}.{cmd_name}").command


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="cellarbor")
def cellarbor() -> None:
    """Find the hierarchy of cell types in single-cell data, without labels.

    \b
    Try it on 700 bundled blood cells:
        cellarbor demo
    Then on your own samples, from Cell Ranger's folders or from AnnData files:
        cellarbor run lane*/outs -o tree.h5ad --qc --integrate sample --report tree.html

    Each command has its own --help.
    """


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        # sys.stderr is looked up for each line, as a progress bar redirects it while it shows.
        print(prefix + record.getMessage(), file=sys.stderr, flush=True)


def _describe(error: OSError) -> str:
    where = f" ({error.filename})" if error.filename else ""
    if full_disk_behind(error):
        return (
            f"the disk is full or over its quota{where}; any finished work is kept, "
            "so make room and run the same command again"
        )
    return f"{error.strerror or error}{where}"


def main(arguments: Sequence[str] | None = None) -> int:
    logger, lines = logging.getLogger("cellarbor"), _Lines()
    level = logger.level
    logger.addHandler(lines)
    logger.setLevel(logging.INFO)
    # A queue ends a job with SIGTERM, which needs the same clean-up as Ctrl-C.
    on_terminate = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return cellarbor.main(arguments, prog_name="cellarbor", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except (click.Abort, KeyboardInterrupt):
        click.echo("interrupted", err=True)
        return _EXIT_INTERRUPTED
    except OutOfTime:
        click.echo("stopped ahead of the walltime; submit the same command to carry on", err=True)
        return _EXIT_TRY_AGAIN
    except MemoryError:
        click.echo("error: out of memory; `cellarbor plan` says how much a run needs", err=True)
        return 1
    except CellarborError as error:
        click.echo(f"error: {error}", err=True)
        return 1
    except Exception as error:
        if not isinstance(cause := full_disk_behind(error) or error, OSError):
            raise
        click.echo(f"error: {_describe(cause)}", err=True)
        return 1
    finally:
        signal.signal(signal.SIGTERM, on_terminate)
        logger.removeHandler(lines)
        logger.setLevel(level)
