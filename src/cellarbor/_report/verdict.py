"""What the scores and the run's health mean, in words."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from cellarbor._model.model import Health, is_low_recall
from cellarbor._report.score_table import HEADLINE_SCORES


def verdict(scores: pd.DataFrame) -> tuple[str, list[str]]:
    """A headline, and the sentences that back it."""
    triplets = scores[scores["score"] == "triplet"].set_index("distance")
    ours = triplets.loc["hdd"]
    tree = triplets.loc["tree"] if "tree" in triplets.index else ours
    if not tree["low"] > max(tree["null"], 0.5):
        headline = "The tree does not agree with your hierarchy better than chance."
    else:
        degree = (
            "closely" if tree["value"] >= 0.9 else "largely" if tree["value"] >= 0.75 else "weakly"
        )
        headline = f"The tree, found without labels, agrees {degree} with your hierarchy."
    sentences = [
        "Given a cell and two others, cellarbor's distance (HDD) picks the one that is closer in "
        f"your hierarchy {ours['value']:.1%} of the time (95% interval {ours['low']:.1%} to "
        f"{ours['high']:.1%}). With shuffled labels it is {ours['null']:.1%}."
    ]
    if "tree" in triplets.index:
        sentences.append(f"The tree that is built from HDD gives {tree['value']:.1%}.")
    if "embedding" in triplets.index:
        plain = triplets.loc["embedding", "value"]
        if plain < ours["low"]:
            outcome = "so HDD helped"
        elif plain > ours["high"]:
            outcome = "so HDD did not help here: the plain embedding keeps this hierarchy better"
        else:
            outcome = "within that interval, so HDD made no clear difference here"
        sentences.append(f"Plain distance in the embedding gives {plain:.1%}, {outcome}.")
        both = scores.set_index(["score", "distance"])
        behind = [
            title
            for name, title in HEADLINE_SCORES.items()
            if name not in ("triplet", "distortion")
            and {(name, "hdd"), (name, "embedding")} <= set(both.index)
            and both.loc[(name, "embedding"), "value"] > both.loc[(name, "hdd"), "high"]
        ]
        if behind:
            sentences.append(f"The plain embedding is ahead on {' and '.join(behind)}.")
    return headline, sentences


def cautions(health: Health, reference: Mapping[str, Any] | None) -> list[str]:
    found = []
    if (health.single_batch_share or 0) > 0.5:
        found.append(
            f"{health.single_batch_share:.0%} of cells are in top branches that each come from "
            "one batch. The tree may show batches, not cell types: run again with --integrate."
        )
    if is_low_recall(health.recall or 1, health.distance_ratio or 1):
        found.append(
            f"The search found only {health.recall:.0%} of the cells' nearest neighbours: "
            "run again with a higher --search-effort."
        )
    if reference is None:
        return found
    if len(set(reference["child"])) < len(reference["child"]):
        found.append(
            f"The reference is not a tree: {reference['n_with_several_parents']} of the "
            f"{len(reference['type_nodes'])} types used have several parents. Distance in it is "
            "the shortest way through a common ancestor, which no tree can match in full. "
            "The drawing follows each term's first parent."
        )
    pairs = list(zip(reference["unmatched"], reference["unmatched_hints"], strict=True))
    if pairs:
        listed = "; ".join(f"{label} ({hint})" for label, hint in pairs[:20])
        found.append(
            f"{len(pairs)} labels match nothing in the reference, and are not scored: {listed}."
        )
    return found


def health_rows(health: Health, reference: Mapping[str, Any] | None) -> list[tuple[str, str]]:
    rows = [
        ("Cells", f"{health.n_cells:,}"),
        ("Input", f"{health.input}, taken as {health.kind}"),
        ("Excluded, all zero", f"{health.n_empty:,}"),
        ("Excluded, outside the chosen cells", f"{health.n_outside - (health.n_set_aside or 0):,}"),
        ("Set aside by quality control", f"{health.n_set_aside or 0:,}"),
        ("Repeats of another cell", f"{health.n_duplicates:,}"),
        ("Components of the graph", f"{health.n_components:,}"),
        ("Leaves below the clades, not tested", f"{health.n_leaves:,}"),
    ]
    if health.recall is not None:
        search = f"{health.search} search, k = {health.k}, {health.metric}"
        rows.append(("kNN recall", f"{health.recall:.2f} ({search})"))
    if reference is not None:
        rows.append(("Without the finest label, not scored", f"{reference['n_unlabelled']:,}"))
    return rows
