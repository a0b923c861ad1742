"""The tree of the user's types as the data arrange them, beside their reference."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from cellarbor._analyses.reference import Reference
from cellarbor._report.colours import ALERT, FAINT, INK
from cellarbor._report.figures.clade_tree import node_rows
from cellarbor._report.figures.text import LINE_SPACING, PLAIN, inches_of, shortened

STABLE = 0.7
_MOST_GROUPS = 10
_MOST_NAMED_DEPTHS = 6
# Across the figure, in inches.
_TREE, _CROSSING, _LETTER = 3.9, 0.9, 0.066


def _names_width(found: Mapping[str, Any]) -> float:
    return 0.3 + _LETTER * max(len(shortened(name)) for name in found["names"])


def _reference_width(reference: Reference) -> float:
    depth = reference.hierarchy.depths[reference.type_nodes].max()
    groups = [reference.hierarchy.names[node] for node in reference.clades[0]]
    step = max(inches_of(groups, 6.5), 1.1) if depth <= _MOST_NAMED_DEPTHS else 4.2 / depth
    return float(max(0.25 + step * (depth - 1), 1))


def type_tree_size(found: Mapping[str, Any], reference: Reference | None) -> tuple[float, float]:
    beside = _CROSSING + _reference_width(reference) if reference else 0
    return _TREE + _names_width(found) + beside + 0.3, 0.9 + 0.22 * len(found["names"])


def _draw_links(ax: Axes, linkage: np.ndarray, stability: np.ndarray) -> np.ndarray:
    """Gives the types' rows. Only the order of the splits shows, so that numbers have room."""
    n_types, y = len(linkage) + 1, node_rows(linkage)
    level, pairs = np.zeros(len(y)), linkage[:, :2].astype(int)
    for node, pair in enumerate(pairs, start=n_types):
        level[node] = level[pair].max() + 1
    x, shares = -_TREE * level / level[-1], np.concatenate([np.ones(n_types), stability])
    lines: dict[bool, list] = {True: [], False: []}
    for node, pair in enumerate(pairs, start=n_types):
        lines[True] += [*((x[node], y[child]) for child in pair), (np.nan, np.nan)]
        for child in pair:
            is_stable = bool(shares[child] >= STABLE)
            lines[is_stable] += [(x[node], y[child]), (x[child], y[child]), (np.nan, np.nan)]
    ax.plot(*np.transpose(lines[True]), color=INK, linewidth=0.9)
    ax.plot(*np.reshape(lines[False], (-1, 2)).T, color=INK, linewidth=0.9, linestyle=":")
    place: dict[str, Any] = {"xytext": (1.5, 0), "textcoords": "offset points", "va": "center"}
    if _TREE / level[-1] > 0.17:
        for node in range(n_types, len(y) - 1):
            ax.annotate(f"{100 * shares[node]:.0f}", (x[node], y[node]), size=6.5, **place)
    return y[:n_types]


def _reference_layout(
    reference: Reference, types: np.ndarray, rows: np.ndarray
) -> tuple[dict[int, float], dict[int, list[int]], np.ndarray]:
    """Rows for the reference's nodes, by first parents, ordered to cross few lines."""
    hierarchy = reference.hierarchy
    own = {int(reference.type_nodes[t]): at for at, t in enumerate(types)}
    below: dict[int, list[float]] = {}
    children: dict[int, list[int]] = {}
    for node, at in own.items():
        below.setdefault(node, []).append(rows[at])
        while hierarchy.parents[node]:
            parent = next(iter(hierarchy.parents[node]))
            below.setdefault(parent, []).append(rows[at])
            if node not in children.setdefault(parent, []):
                children[parent].append(node)
            node = parent
    type_rows, pending, placed = np.zeros(len(types)), [0], 0
    while pending:
        node = pending.pop()
        if node in own:
            type_rows[own[node]], placed = placed, placed + 1
        pending += sorted(children.get(node, []), key=lambda child: -np.mean(below[child]))
    y: dict[int, float] = {}
    for node in sorted(below, reverse=True):
        ends = [y[child] for child in children.get(node, [])]
        y[node] = type_rows[own[node]] if node in own else (min(ends) + max(ends)) / 2
    return y, children, type_rows


def _group_colours(reference: Reference, types: np.ndarray, colours: Mapping[str, str]) -> list:
    """For each type, that of its group at the finest level that has few."""
    levels = [reference.groups_at(depth) for depth in reference.depths]
    few = [level for level in levels if len(level[0]) <= min(_MOST_GROUPS, len(types) / 2)]
    nodes, members = (few or levels[:1])[-1]
    held = members[:, types].toarray()
    names = (reference.hierarchy.names[node] for node in nodes[held.argmax(axis=0)])
    return [colours.get(name, FAINT) for name in names]


def _draw_reference(
    ax: Axes, reference: Reference, types: np.ndarray, rows: np.ndarray, colours: list, gap: float
) -> None:
    y, children, type_rows = _reference_layout(reference, types, rows)
    names, depth = reference.hierarchy.names, {0: 0}
    for node in sorted(children):
        depth |= dict.fromkeys(children[node], depth[node] + 1)
    start, deepest = gap + _CROSSING, max(depth.values())
    step = (_reference_width(reference) - 0.25) / max(deepest - 1, 1)
    x = {n: start + (d < deepest) * (0.25 + step * (deepest - 1 - d)) for n, d in depth.items()}
    lines = []
    for node, below in children.items():
        ends = [y[node], *(y[child] for child in below)]
        lines += [(x[node], min(ends)), (x[node], max(ends)), (np.nan, np.nan)]
        for child in below:
            lines += [(x[node], y[child]), (x[child], y[child]), (np.nan, np.nan)]
            if child in children and deepest <= _MOST_NAMED_DEPTHS and names[child] != names[node]:
                name = shortened(names[child])
                ax.text(x[child] + 0.04, y[child] - 0.15, name, size=7, color=INK, **PLAIN)
    ax.plot(*np.transpose(lines), color=INK, linewidth=0.9)
    for t, row, there, colour in zip(types, rows, type_rows, colours, strict=True):
        end = x[int(reference.type_nodes[t])]
        ax.plot([gap, start, end], [row, there, there], color=colour, linewidth=1.1)


def draw_type_tree(
    ax: Axes,
    found: Mapping[str, Any],
    reference: Reference | None,
    colours: Mapping[str, str],
    misplaced: Collection[str],
) -> None:
    """The recovered tree on the left, and the reference on the right, joined type by type."""
    rows = _draw_links(ax, np.asarray(found["linkage"]), found["support"])
    gap, labels = _names_width(found), found["names"]
    if reference is not None:
        types = np.asarray(found["reference_types"])
        labels = [reference.hierarchy.names[node] for node in reference.type_nodes[types]]
        if reference.depths:
            groups = _group_colours(reference, types, colours)
            _draw_reference(ax, reference, types, rows, groups, gap)
            ax.set_title("Your hierarchy", loc="right", size=10)
    ax.scatter(0 * rows, rows, c=[colours.get(label, INK) for label in labels], s=24, zorder=3)
    for name, row in zip(found["names"], rows, strict=True):
        style: Any = {"color": ALERT, "weight": "bold"} if name in misplaced else {"color": INK}
        ax.text(0.08, row, shortened(name), va="center", size=8, **style, **PLAIN)
    ax.set_title(
        "Types as the data arrange them\nNumbers: stability, %"
        + ". Names in red: misplaced" * bool(misplaced),
        linespacing=LINE_SPACING,
        loc="left",
        size=10,
    )
    width = type_tree_size(found, reference)[0]
    ax.set(xlim=(-_TREE - 0.1, width - _TREE - 0.25), ylim=(len(rows) - 0.3, -1))
    ax.set_axis_off()
