from pathlib import Path

import click

from cellarbor.cli._options import FILE


@click.command("cancel", short_help="Take a submitted run and its workers out of the queue.")
@click.argument("folder", metavar="WORKDIR", type=FILE)
def command(folder: Path) -> None:
    """Cancel the jobs of the run in WORKDIR. Finished work is kept for the next submit."""
    from cellarbor._cluster.queues.submission import cancel_run
    from cellarbor.cli._folders import work_folder_at

    jobs = cancel_run(work_folder_at(folder).path)
    click.echo(f"cancelled {', '.join(jobs)}" if jobs else "no job of this run is in the queue")
