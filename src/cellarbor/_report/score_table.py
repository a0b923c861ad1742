"""The table of scores as text, CSV and JSON."""

import pandas as pd

from cellarbor._numerics.diffusion.scales import is_scale

HEADLINE_SCORES = {
    "triplet": "triplet",
    "map": "MAP",
    "spearman": "Spearman",
    "distortion": "distortion",
    "centroid": "centroid",
    "clade_f1": "clade F1",
}


def _cell(value: float) -> str:
    return "–" if pd.isna(value) else f"{value:.3f}"


def format_scores(scores: pd.DataFrame) -> str:
    """The six scores for each distance, and the headline's interval."""
    if scores.empty:
        return "no scores"
    table = scores.set_index(["distance", "score"])
    distances = sorted(dict.fromkeys(scores["distance"]), key=is_scale)
    width = max(map(len, [*distances, "distance"])) + 2
    lines = ["distance".ljust(width) + "".join(f"{h:>12}" for h in HEADLINE_SCORES.values())]
    for distance in distances:
        values = table["value"].reindex([(distance, score) for score in HEADLINE_SCORES])
        lines.append(distance.ljust(width) + "".join(f"{_cell(value):>12}" for value in values))
    first, balanced = (table.loc[distances[0], name] for name in ("triplet", "triplet_balanced"))
    lines.append(
        f"\n{distances[0]} triplet agreement {_cell(first['value'])} (95% interval "
        f"{_cell(first['low'])} to {_cell(first['high'])}); with types balanced "
        f"{_cell(balanced['value'])}. Lower is better for distortion only."
    )
    if ("tree", "ami") in table.index:
        ami, f1 = (_cell(table.loc[("tree", name), "value"]) for name in ("ami", "best_f1"))
        lines.append(f"The narrowest clades against the finest labels: AMI {ami}, best F1 {f1}.")
    return "\n".join(lines)
