from typing import Any

import click

from cellarbor.cli._options import request_from, run_options


@click.command("run", short_help="Find the tree of cell types in your samples.")
@run_options()
def command(**options: Any) -> None:
    """Find the hierarchy of the cells in INPUT, and write them with it to OUTPUT.

    INPUT is h5ad, zarr, h5mu, loom or Cell Ranger's output, one for each sample; or an edge list.
    No label is read until the scores. A run that was stopped goes on where it was.

    \b
    From Cell Ranger's folders, with empty droplets, dying cells and doublets set aside:
        cellarbor run lane*/outs -o tree.h5ad --qc --integrate sample
    From counts, scored against two annotation columns:
        cellarbor run atlas.h5ad -o tree.h5ad --levels class,subclass
    From an integrated embedding, against the Cell Ontology, with a report:
        cellarbor run atlas.h5ad -o tree.h5ad --rep X_scVI --report tree.html \\
            --hierarchy cl-basic.obo --label cell_type_ontology_term_id
    Again inside one clade:
        cellarbor run tree.h5ad -o branch.h5ad --within C12 --key branch

    \b
    The output gains:
        obs["hdd_clade"]                    each cell's narrowest supported clade
        obs["hdd_leaf"], obs["hdd_cut_8"]   its leaf, and its group in a cut into eight
        uns["hdd"]["linkage"]               the tree over the leaves
        obsm["X_hdd"]                       Poincaré-ball coordinates
        uns["hdd"]["scores"]                the scores, if labels were named
    """
    request = request_from(options)

    from cellarbor._cluster.queues.submission import stopping_before_walltime
    from cellarbor._report.score_table import format_scores
    from cellarbor._tasks.findings import summary_of
    from cellarbor._tasks.run import execute, prepare

    with stopping_before_walltime():
        scores = execute(prepare(request))
    if scores is not None:
        click.echo(f"{format_scores(scores)}\n")
    click.echo(summary_of(request.output, request.config.key))
