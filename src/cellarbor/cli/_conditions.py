"""What the commands that compare conditions share."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cellarbor._errors import InputError
from cellarbor.cli._options import together

if TYPE_CHECKING:
    from cellarbor._analyses.conditions.question import Question

design = together(
    click.option("--sample", metavar="COL", required=True, help="The obs column of samples."),
    click.option("--condition", metavar="COL", required=True, help="Groups, or a number."),
    click.option("--control", metavar="VALUE", help="The control; by default the first value."),
    click.option("--case", metavar="VALUE", help="Compare only this value with the control."),
    click.option("--paired", metavar="COL", help="Compare within this column, such as the donor."),
    click.option("--donor", metavar="COL", help="Whose samples they are, if some gave several."),
    click.option(
        "--covariates", metavar="COL,...", multiple=True, help="Adjust for these columns."
    ),
    click.option("--groupby", metavar="COL", help="Your own labels, in place of the clades."),
    click.option("--fdr", default=0.05, show_default=True, help="The false discovery rate."),
)


layer = click.option(
    "--layer", metavar="NAME", help="The layer of raw counts, or raw; by default what the run read."
)


def question_from(options: dict[str, Any]) -> "Question":
    from cellarbor._analyses.conditions.question import Question

    return Question.of(**options | {"covariates": ",".join(options["covariates"])})


def check_outputs(
    outputs: Iterable[tuple[Path | None, tuple[str, ...]]], inputs: list[Path], overwrite: bool
) -> None:
    """Each with the suffixes that it may have."""
    from cellarbor._io.files import check_output

    taken: set[Path] = set()
    for path, suffixes in outputs:
        if path:
            check_output(path, inputs, overwrite)
            if path.suffix.lower() not in suffixes:
                raise InputError(f"{path} must end in {' or '.join(suffixes)}")
            if path.resolve() in taken:
                raise InputError(f"{path} is named for two outputs")
            taken.add(path.resolve())
