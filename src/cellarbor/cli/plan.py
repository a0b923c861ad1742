from pathlib import Path
from typing import Any

import click

from cellarbor.cli._options import request_from, run_options


@click.command("plan", short_help="Say what a run would need, without starting it.")
@run_options(output_required=False)
def command(**options: Any) -> None:
    """Give the time, peak memory, disk space and files of `cellarbor run` with these options.

    It reads only shapes, and fails if the run would not fit, with the setting that would help.
    """
    request = request_from(options | {"output": options["output"] or Path("output.h5ad")})

    from cellarbor._cluster.clusters import workers_asked_for
    from cellarbor._cluster.config import ClusterConfig
    from cellarbor._cluster.queues.defaults import notes_on
    from cellarbor._fit.checks import check_input
    from cellarbor._tasks.plan import make_plan
    from cellarbor._tasks.resource_check import check_disk, fit_cluster
    from cellarbor._tasks.run import open_input

    dataset, config = open_input(request.inputs, request.nodes, request.config, request.reading)
    check_input(dataset, config)
    plan = make_plan(dataset, config, request.slim, request.output)
    cluster = request.cluster or ClusterConfig()
    click.echo(plan.describe(workers_asked_for(cluster)))
    for note in notes_on(cluster):
        click.echo(f"note: {note}")
    fit_cluster(plan, cluster)
    check_disk(plan, request.folder, request.output)
    click.echo("It fits.")
