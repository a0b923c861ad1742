import itertools
from pathlib import Path

import click

from cellarbor.cli import _options


def _fresh_folder() -> Path:
    names = (f"cellarbor-demo{f'-{number}' * (number > 1)}" for number in itertools.count(1))
    return next(Path(name) for name in names if not Path(name).exists())


@click.command("demo", short_help="Run the main job on 700 bundled blood cells.")
@click.option(
    "-o", "--folder", type=_options.FILE, help="Where to write; by default a new cellarbor-demo."
)
@click.option("--practice", is_flag=True, help="Only write the tutorial's nine simulated samples.")
@_options.overwrite
def command(folder: Path | None, practice: bool, overwrite: bool) -> None:
    """Find and score the hierarchy of scanpy's pbmc68k_reduced. Nothing is downloaded."""
    folder = folder or _fresh_folder()
    if practice:
        from cellarbor._tasks.practice import write_practice_samples

        click.echo(f"wrote {folder}, with {', '.join(write_practice_samples(folder))}")
    else:
        _run_demo(folder, overwrite)


def _run_demo(folder: Path, overwrite: bool) -> None:
    from cellarbor._io.additions import Additions
    from cellarbor._io.anndata.output import write_output
    from cellarbor._io.dataset import HeldDataset
    from cellarbor._io.files import check_output
    from cellarbor._model.config import Config
    from cellarbor._report.score_table import format_scores
    from cellarbor._tasks import demo
    from cellarbor._tasks.findings import summary_of
    from cellarbor._tasks.run import Request, execute, prepare

    folder.mkdir(parents=True, exist_ok=True)
    cells, output, report = (folder / name for name in ("pbmc.h5ad", "tree.h5ad", "report.html"))
    for path in (cells, output, report):
        check_output(path, [], overwrite)
    write_output(cells, HeldDataset(demo.blood_cells()), Additions())
    levels = ",".join(demo.LEVELS)
    click.echo(f"cellarbor run {cells} -o {output} --levels {levels} --report {report}")
    request = Request(
        [cells], output, Config(levels=demo.LEVELS), report=report, overwrite=overwrite
    )
    click.echo(format_scores(execute(prepare(request))))
    click.echo(f"\n{summary_of(output, request.config.key)}")
    click.echo(f"\nNote: {demo.NOTE}.\nOpen {report} in a browser.")
