"""The report: one HTML file that opens offline."""

import json
import logging
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import jinja2
import numpy as np
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from cellarbor._analyses.clades import clade_table, with_clades
from cellarbor._engine.context import Context
from cellarbor._io.files import written_aside
from cellarbor._model.result import Result
from cellarbor._report.branches import with_markers
from cellarbor._report.colourings import Colourings
from cellarbor._report.explorer_data import explorer_data, gene_data
from cellarbor._report.figures.text import shortened
from cellarbor._report.genes import gene_table
from cellarbor._report.names import branch_names, type_column, with_names
from cellarbor._report.part import Part
from cellarbor._report.parts.abundance import abundance_part
from cellarbor._report.parts.audit import audit_part
from cellarbor._report.parts.clades import clades_part
from cellarbor._report.parts.columns import columns_part
from cellarbor._report.parts.de import de_part
from cellarbor._report.parts.health import health_part
from cellarbor._report.parts.mapping import mapping_part
from cellarbor._report.parts.names import names_part
from cellarbor._report.parts.quality import quality_part
from cellarbor._report.parts.scores import scores_part
from cellarbor._report.parts.versions import comparison_part, edits_part
from cellarbor._report.shown_tree import shown_tree

logger = logging.getLogger("cellarbor")

_MOST_BYTES = 13_500_000
"""Of scripts and data, so that the page with its sections stays within 15 MB."""
_GENE_BYTES = (1_000_000, 5_000_000)


def _count(value: int) -> Markup:
    """With its plain value, which a saved table takes."""
    return Markup('<data value="{0}">{0:,}</data>').format(int(value))


def _template() -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("cellarbor", "_report/web"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    templates.filters |= {"shortened": shortened, "count": _count}
    templates.globals["source"] = lambda name: templates.loader.get_source(templates, name)[0]  # type: ignore[union-attr]
    return templates.get_template("page.html")


def write_report(
    context: Context,
    result: Result,
    path: Path,
    describe_by: str | None = None,
    earlier: Result | None = None,
) -> None:
    has_clades = result.model.clades is not None
    if not has_clades:
        result = with_markers(context, with_clades(result))
    types, shown = type_column(result, describe_by), shown_tree(result)
    names, colourings = branch_names(shown, types), Colourings(result)
    clades = with_names(clade_table(result), names)
    scores = scores_part(context, colourings, has_clades)
    quality = quality_part(result, clades)
    page = (
        Part(check=quality.check)  # first, as poor cells explain much of the rest
        | clades_part(colourings, shown, clades)
        | names_part(colourings, names, types)
        | edits_part(result, clades)
        | comparison_part(context, result, names, earlier)
        | replace(quality, check=[])
        | mapping_part(colourings, shown)
        | abundance_part(colourings, names)
        | de_part(result, names)
        | audit_part(colourings, scores.sections.get("types", {}).get("misplaced"))
        | scores
        | health_part(result)
    )
    page |= columns_part(colourings, page, types)
    data, plotly = explorer_data(shown, names, page), get_plotlyjs()
    left = _MOST_BYTES - len(plotly) - len(json.dumps(data))
    room = int(np.clip(0.75 * left, *_GENE_BYTES))  # they are written in base 64
    genes, gene_values = gene_data(gene_table(shown, lambda: nullcontext(context)), room)
    html = _template().render(
        title=result.dataset.paths[0].name if result.dataset.paths else None,
        page=page,
        names=names.to_dict(),
        columns={colouring.title for colouring in page.colourings if colouring.is_column},
        data=data | {"genes": genes, "describedBy": describe_by},
        known_genes=set(genes["names"] if genes else ()),
        gene_values=gene_values,
        plotly=plotly,
    )
    with written_aside(path) as aside:
        aside.write_text(html, encoding="utf-8")
    logger.info("wrote %s", path)
