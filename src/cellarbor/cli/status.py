import time
from pathlib import Path

import click

from cellarbor.cli._options import FILE


@click.command("status", short_help="Say where a run stands.")
@click.argument("folder", metavar="WORKDIR", type=FILE)
def command(folder: Path) -> None:
    """Say where the run in WORKDIR stands: its job, its stages, and what went wrong.

    For a run without --workdir, give its output path.
    """
    from cellarbor._cluster.queues.logs import end_of_log
    from cellarbor._cluster.queues.records import recorded_driver
    from cellarbor._engine.progress import duration
    from cellarbor._engine.stage import stored_stages
    from cellarbor.cli._folders import work_folder_at

    work = work_folder_at(folder)
    run, driver, is_running = work.last_run(), recorded_driver(work.path), work.is_in_use()
    queued, job_state = driver.standing() if driver else (False, "")
    state = run.get("state", "not started")
    if is_running or queued:
        state = "running" if is_running else "submitted"
    elif queued is None and state != "finished":
        state = "unknown"
    elif state == "running":
        state = "killed"
    click.echo(f"state: {state}")
    if driver:
        click.echo(f"job {driver.number}: {job_state}")
    if "output" in run:
        click.echo(f"output: {run['output']}")
    if is_running and run.get("stage"):
        step = run.get("step")
        progress = f", {step['label']}: {step['done']} of {step['total']} blocks" if step else ""
        click.echo(f"now: {run['stage']}{progress} ({duration(time.time() - run['updated'])} ago)")
    for name, standing in stored_stages(work.stages):
        click.echo(f"  {name:<16}{standing}")
    if state == "failed":
        click.echo(f"error: {run.get('error')}")
    if state in ("failed", "interrupted", "killed"):
        click.echo("Finished work is kept: run or submit the same command again.")
    if driver and not queued and state != "finished":
        click.echo(f"The end of {driver.log}:\n{end_of_log(driver.log)}")
