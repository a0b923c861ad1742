"""The distances between types, and the precision of each level at each scale."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from cellarbor._numerics.diffusion.scales import is_scale
from cellarbor._report.colours import INK
from cellarbor._report.figures.clade_tree import leaf_places
from cellarbor._report.figures.text import PLAIN, shortened

_MOST_NAMED = 150


def distances_size(found: Mapping[str, Any]) -> tuple[float, float]:
    """In inches, so that the names do not touch."""
    names = found["names"] if len(found["names"]) <= _MOST_NAMED else []
    side = max(0.135 * len(names), 3.5 if len(names) else 8)
    side += 0.07 * max(map(len, map(shortened, names)), default=0)
    return side + 1.3, side + 0.2


def draw_type_distances(ax: Axes, found: Mapping[str, Any]) -> None:
    order = np.argsort(leaf_places(np.asarray(found["linkage"])))
    image = ax.imshow(
        np.asarray(found["distances"])[np.ix_(order, order)], cmap="viridis_r", interpolation="none"
    )
    names = [shortened(found["names"][at]) for at in order] if len(order) <= _MOST_NAMED else []
    ax.set_xticks(range(len(names)), names, rotation=90, size=8, **PLAIN)
    ax.set_yticks(range(len(names)), names, size=8, **PLAIN)
    ax.set_title("Distances between types", loc="left", size=10)
    ax.figure.colorbar(
        image,
        ax=ax,
        shrink=min(30 / len(order), 0.8),
        label="HDD between types, beyond that within",
    )


def draw_scales(ax: Axes, scores: pd.DataFrame) -> None:
    """Mean average precision of each level at each scale."""
    by_level = scores["score"].str.startswith("map_") & ~scores["score"].str.endswith("_balanced")
    rows = scores[by_level & ~scores["distance"].isin(["shuffled", "tree"])]
    distances = list(dict.fromkeys(rows["distance"]))
    order = [*filter(is_scale, distances), *(name for name in distances if not is_scale(name))]
    levels = list(dict.fromkeys(rows["score"]))
    table = rows.pivot(index="score", columns="distance", values="value").loc[levels, order]
    values = table.to_numpy(float)
    ax.imshow(values, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    n_scales = sum(map(is_scale, order))
    best = np.nan_to_num(values[:, : max(n_scales, 1)]).argmax(axis=1)
    for (row, column), value in np.ndenumerate(values):
        style: Any = {"color": "white" if value > 0.6 else INK, "ha": "center", "va": "center"}
        ax.text(column, row, f"{value:.2f}", size=7.5, **style)
    for row, column in enumerate(best):
        ax.add_patch(
            Rectangle((column - 0.45, row - 0.45), 0.9, 0.9, fill=False, ec="#f5a623", lw=1.8)
        )
    ax.set_title(
        "Mean average precision by level and scale; the best is framed", loc="left", size=10
    )
    ax.axvline(n_scales - 0.5, color="white", linewidth=4)
    shown = ["sum (HDD)" if name == "hdd" else name for name in order]
    ax.set_xticks(range(len(order)), shown, rotation=45, ha="right", size=8, **PLAIN)
    ax.set_yticks(range(len(levels)), [shortened(name[4:]) for name in levels], size=9, **PLAIN)
