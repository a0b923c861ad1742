from pathlib import Path
from typing import Any

import click

from cellarbor._cluster.config import load_cluster
from cellarbor._io.yaml_files import validated
from cellarbor._model.config import ReferenceConfig
from cellarbor.cli import _options


@click.command("classify", short_help="Label the rest of a run's cells from a few labelled ones.")
@_options.result_file
@click.option(
    "-o", "--output", type=_options.FILE, required=True, help="The .h5ad or .zarr to write."
)
@click.option(
    "--threshold", default=0.7, show_default=True, help="How probable an ancestor must be."
)
@click.option("--kernel", default="chlap", show_default=True, help="One of cellarbor.kernels.")
@click.option("--max-train", default=4000, show_default=True, help="Most cells to fit on.")
@click.option("--model", type=_options.FILE, help="Use this stored model of the same run.")
@click.option("--save-model", type=_options.FILE, help="Store the model in this .npz file.")
@click.option("--key-added", help="Name of the new column.  [default: hdd_type]")
@_options.cluster_file
@_options.overwrite
@_options.settings_of(ReferenceConfig, only=set(ReferenceConfig.model_fields) - {"sample_size"})
def command(
    source: Path, output: Path, cluster: Path | None, overwrite: bool, **options: Any
) -> None:
    """Fit on the labelled cells of RESULT, and label the others, with probabilities.

    With a hierarchy or several levels, an unsure cell also gets the deepest ancestor that is
    sure enough, in obs["hdd_type_sure"].

    \b
        cellarbor classify tree.h5ad -o typed.h5ad --label cell_type
        cellarbor classify tree.h5ad -o typed.h5ad --label cell_type --hierarchy types.csv
    """
    settings = _options.given(
        {name: options.pop(name, None) for name in ReferenceConfig.model_fields}
    )
    if "label" in settings and settings.keys().isdisjoint({"hierarchy", "levels"}):
        settings["levels"] = [settings.pop("label")]
    config, resources = validated(ReferenceConfig, settings), load_cluster(cluster)

    from cellarbor._analyses.reference import load_reference
    from cellarbor._io.anndata.file_dataset import FileDataset
    from cellarbor._io.anndata.output import check_suffix, write_output
    from cellarbor._io.files import check_output
    from cellarbor._model.result import Result
    from cellarbor._tasks.classify import Typing
    from cellarbor._tasks.session import MOST_CELLS_IN_PROCESS, session

    typing = Typing(**options, seed=config.seed)
    inputs = [source, *filter(None, [config.hierarchy, typing.model, cluster])]
    check_output(output, inputs, overwrite)
    check_suffix(output)
    if typing.save_model:
        check_output(typing.save_model, [*inputs, output], overwrite)
    dataset = FileDataset(source)
    result, known = Result(dataset, config.key), load_reference(dataset, config)
    with (
        session(
            cluster=resources if cluster else None,
            scratch_under=output.absolute().parent,
            in_process=cluster is None and dataset.n_obs <= MOST_CELLS_IN_PROCESS,
            must_see=dataset.paths,
        ) as context,
    ):
        write_output(output, dataset, typing.run(context, result, known))
    click.echo(f"wrote {output}")
