"""What the run met, and how it was set."""

import numpy as np

from cellarbor._model import fields
from cellarbor._model.result import Result
from cellarbor._report.part import Finding, Part
from cellarbor._report.verdict import health_rows


def health_part(result: Result) -> Part:
    model, stages = result.model, result.stored(fields.STAGES)
    settings = fields.stored_settings(model.params)
    section = {
        "rows": health_rows(model.health, result.stored(fields.REFERENCE)),
        "params": {name: ", ".join(map(str, np.atleast_1d(v))) for name, v in settings.items()},
        "is_reference": result.is_mapped.any(),
        "versions": model.versions,
        "stages": [] if stages is None else stages.to_dict("records"),
    }
    note = result.note_on_a_part("markers, tests and scores")
    notes = [f"{note}."] if note else []
    return Part(check=list(map(Finding, notes)), sections={"health": section}, cautions=notes)
