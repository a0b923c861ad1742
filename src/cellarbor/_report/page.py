"""The report: one HTML file that opens offline."""

import logging
from pathlib import Path

import jinja2
from plotly.offline import get_plotlyjs

from cellarbor._analyses.clades import clade_table, with_clades
from cellarbor._engine.context import Context
from cellarbor._io.files import written_aside
from cellarbor._model.result import Result
from cellarbor._report.branches import with_markers
from cellarbor._report.colourings import Colourings
from cellarbor._report.explorer_data import explorer_data
from cellarbor._report.figures.text import shortened
from cellarbor._report.parts.abundance import abundance_part
from cellarbor._report.parts.audit import audit_part
from cellarbor._report.parts.clades import clades_part
from cellarbor._report.parts.de import de_part
from cellarbor._report.parts.health import health_part
from cellarbor._report.parts.mapping import mapping_part
from cellarbor._report.parts.names import names_part
from cellarbor._report.parts.quality import quality_part
from cellarbor._report.parts.scores import scores_part

logger = logging.getLogger("cellarbor")


def _template() -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("cellarbor", "_report/web"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    templates.filters |= {"shortened": shortened, "count": "{:,}".format}
    templates.globals["source"] = lambda name: templates.loader.get_source(templates, name)[0]  # type: ignore[union-attr]
    return templates.get_template("page.html")


def write_report(context: Context, result: Result, path: Path) -> None:
    has_clades = result.model.clades is not None
    if not has_clades:
        result = with_markers(context, with_clades(result))
    clades, colourings = clade_table(result), Colourings(result)
    scores = scores_part(context, colourings, has_clades)
    page = (
        clades_part(colourings, clades)
        | names_part(colourings)
        | quality_part(result, clades)
        | mapping_part(colourings)
        | abundance_part(colourings)
        | de_part(result)
        | audit_part(colourings, scores.sections.get("types", {}).get("misplaced"))
        | scores
        | health_part(result)
    )
    data = explorer_data(result, clades, page.facts, page.colourings)
    html = _template().render(
        title=result.dataset.paths[0].name if result.dataset.paths else "AnnData",
        page=page,
        names=dict(zip(clades.index, data["clades"]["name"], strict=True)),
        data=data,
        plotly=get_plotlyjs(),
    )
    with written_aside(path) as aside:
        aside.write_text(html, encoding="utf-8")
    logger.info("wrote %s", path)
