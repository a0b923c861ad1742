"""The last lines of `run`, `map`, `audit` and `name`."""

import shlex
from pathlib import Path

import pandas as pd

from cellarbor._analyses.audit.results import Audit
from cellarbor._analyses.clades import clade_table
from cellarbor._analyses.mapping.results import Mapping
from cellarbor._analyses.quality import what_was_set_aside
from cellarbor._engine.memory import release_free_memory
from cellarbor._io.anndata.file_dataset import FileDataset
from cellarbor._model import fields
from cellarbor._model.result import Result
from cellarbor._report.summary import closing_lines

_ROWS_SHOWN = 8


def summary_of(output: Path, key: str) -> str:
    words = shlex.quote(str(output)) + ("" if key == "hdd" else f" --key {key}")
    release_free_memory()
    result = Result(FileDataset(output), key)
    lines = closing_lines(clade_table(result), words, fields.CLADE.name(key))
    return with_quality(result, lines)


def with_quality(result: Result, lines: str) -> str:
    if (set_aside := what_was_set_aside(result)) is None:
        return lines
    return (
        f'{set_aside} obs["{fields.QC.name(result.key)}"] gives the reason for each, and '
        f"`cellarbor export --what thresholds` the limits.\n{lines}"
    )


def listed(title: str, table: pd.DataFrame, most: int = _ROWS_SHOWN) -> str:
    if table.empty:
        return f"{title}: none."
    text = table.head(most).to_string(
        index=False, float_format="{:.2f}".format, max_colwidth=48, na_rep=""
    )
    more = [f"and {len(table) - most:,} more"] * (len(table) > most)
    return "\n  ".join([f"{title}:", *text.splitlines(), *more])


def misplaced_lines(table: pd.DataFrame) -> str:
    return listed("Types that lie outside their group in the hierarchy", table)


def mapping_lines(found: Mapping, key: str) -> str:
    lines = [
        f"Of {found.n_mapped:,} cells, {found.n_sure:,} reach a narrowest clade of "
        f"{found.reference}, {found.n_unsure:,} stop at a broader one, and {found.n_unknown:,} "
        "are unknown."
    ]
    if found.n_excluded:
        lines.append(f"Another {found.n_excluded:,} were left out, as all zeros or by --qc.")
    if found.n_genes:
        n_missing = len(found.missing_genes)
        lines.append(f"{n_missing:,} of the reference's {found.n_genes:,} genes were missing.")
    if found.n_unknown:
        lines.append(listed("Groups of unknown cells", found.groups))
    lines.append(f'Each cell\'s clade is in obs["{fields.CLADE.name(key)}"].')
    if found.label:
        lines.append(
            f'Its label is in obs["{fields.LABEL.name(key)}"]; on reference cells that were held '
            f"out, {found.label_accuracy:.1%} of such labels are right."
        )
    return "\n".join(lines)


def audit_lines(found: Audit) -> str:
    labels = found.labels
    parts = [
        f"Of {labels['n_cells'].sum():,} cells with a label in {found.label!r}, "
        f"{labels['n_doubtful'].sum():,} are doubtful.",
        listed("Labels with doubtful cells", labels[labels["n_doubtful"] > 0]),
        listed("Labels that cover several distinct clades", found.covering),
        listed("Labels that the data cannot tell apart", found.alike),
        listed("Clades that have no label", found.unlabelled),
    ]
    return "\n\n".join(
        parts + ([] if found.misplaced is None else [misplaced_lines(found.misplaced)])
    )
