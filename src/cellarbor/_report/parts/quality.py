"""The quality of the clades and samples, and what quality control set aside."""

import pandas as pd

from cellarbor._analyses import quality
from cellarbor._model import fields
from cellarbor._model.result import Result
from cellarbor._report.part import Finding, Part

_FACTS = {
    "molecules": ("Molecules", "{:,.0f} in the median cell"),
    "genes": ("Genes", "{:,.0f} in the median cell"),
    "mito_share": ("Mito. share", "{:.1%} in the median cell"),
}
_MOST_ROWS = 2000


def quality_part(result: Result, clades: pd.DataFrame) -> Part:
    if not result.has(fields.SAMPLE_QUALITY):
        return Part()
    set_aside, samples = quality.what_was_set_aside(result), quality.sample_quality(result)
    kinds = quality.qc_thresholds(result) if set_aside else pd.DataFrame()
    section = {
        "set_aside": set_aside,
        "has_mito": bool("mito_share" in samples and samples["mito_share"].notna().any()),
        "reasons": {
            name: words for name, words in quality.SET_ASIDE.items() if samples[name].any()
        },
        "samples": samples.reindex(columns=samples.columns.union(_FACTS)).to_dict("records"),
        "kinds": kinds.head(_MOST_ROWS).to_dict("records"),
        "n_kinds": len(kinds),
    }
    return Part(
        found=[Finding(set_aside, (), "quality")] if set_aside else [],
        check=[Finding(own.text, own.clades) for own in quality.cautions(result)],
        facts={
            heading: clades[name].dropna().map(form.format)
            for name, (heading, form) in _FACTS.items()
            if name in clades
        },
        sections={"quality": section},
    )
