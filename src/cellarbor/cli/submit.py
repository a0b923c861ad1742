from typing import Any

import click

from cellarbor._errors import InputError
from cellarbor.cli._options import request_from, run_options


def _run_arguments(context: click.Context, options: dict[str, Any]) -> list[str]:
    words = []
    for parameter in context.command.params:
        value = options.get(parameter.name or "")
        if isinstance(parameter, click.Option) and value not in (None, False):
            flag = parameter.opts[-1]
            words.append(flag if value is True else f"{flag}={value}")
    return [*words, "--", *map(str, options["inputs"])]


@click.command("submit", short_help="Put a run in the queue, and return.")
@click.option("--dry-run", is_flag=True, help="Print the job scripts, and submit nothing.")
@run_options()
@click.pass_context
def command(context: click.Context, /, dry_run: bool, **options: Any) -> None:
    """Queue `cellarbor run` with these options as a job, so that you can log out.

    The input and the plan are checked first. The job starts the workers as further jobs.
    If it meets its walltime or is cancelled, submit it again and it carries on.

    \b
        cellarbor submit atlas.h5ad -o tree.h5ad --cluster cluster.yaml --workdir work
        cellarbor status work
    """
    request = request_from(dict(options))
    cluster, folder = request.cluster, request.folder
    if cluster is None or not cluster.is_queue:
        raise InputError("submit needs --cluster with a file whose kind is a queue, such as slurm")

    from cellarbor._cluster import tls
    from cellarbor._cluster.queues import submission
    from cellarbor._cluster.queues.defaults import notes_on, with_default_walltime
    from cellarbor._cluster.queues.logs import log_folder
    from cellarbor._cluster.queues.scripts import worker_script
    from cellarbor._engine.memory import size_in_words
    from cellarbor._tasks.run import prepare

    needed = prepare(request).plan.driver_bytes
    if needed > cluster.driver.memory:
        raise InputError(
            f"the driver needs {size_in_words(needed)}; set `driver: {{memory: "
            f"{-(-needed // 2**30)}GiB}}` in the cluster file"
        )
    for note in notes_on(cluster):
        click.echo(f"warning: {note}", err=True)
    # Naming the folder keeps it, and the job's log in it, after the run.
    arguments = _run_arguments(context, options | {"workdir": folder})
    if dry_run:
        keys, address = (tls.key_files(folder), "tls") if cluster.tls else (None, "tcp")
        log = log_folder(folder) / "worker1.log"
        worker = worker_script(
            with_default_walltime(cluster), f"{address}://DRIVER:PORT", keys, log
        )
        click.echo(f"# The driver:\n{submission.driver_script(cluster, arguments, folder)}")
        click.echo(f"# Each of up to {cluster.most_jobs} worker jobs:\n{worker}")
        return
    job = submission.submit_driver(cluster, arguments, folder)
    click.echo(f"submitted job {job.number}; follow it with: cellarbor status {folder}")
    click.echo(f"its log: {job.log}")
