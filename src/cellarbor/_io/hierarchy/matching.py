"""Matching cells' labels to the nodes of a hierarchy."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence

from rapidfuzz import process, utils

from cellarbor._io.hierarchy.model import Hierarchy

_SUGGESTIONS = 3
_LABELS_WITH_SUGGESTIONS = 200


def _loosely(name: str) -> str:
    """Signs are kept: CD4+ and CD4- are different types."""
    name = unicodedata.normalize("NFC", name).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return re.sub(r"[\s_:]+", " ", name).strip().casefold()


def _index(hierarchy: Hierarchy, spelling: Callable[[str], str]) -> dict[str, list[int]]:
    nodes = defaultdict(list)
    for node, (name, ids) in enumerate(zip(hierarchy.names, hierarchy.ids, strict=True)):
        for text in dict.fromkeys(map(spelling, (name, *ids))):
            nodes[text].append(node)
    return nodes


def _deepest_of_one_line(hierarchy: Hierarchy, nodes: list[int]) -> int | None:
    """A name repeated down one line of descent means its deepest node. Others are ambiguous."""
    if len(nodes) == 1:
        return nodes[0]
    return nodes[-1] if set(nodes) <= set(hierarchy.ancestry(nodes[-1:])[0]) else None


def match_labels(hierarchy: Hierarchy, labels: Sequence[str]) -> tuple[list[int], dict[str, str]]:
    """Each label's node or −1, and for each unmatched label the reason or the nearest names.

    A label is a name, an ontology ID, or the end of a path such as "Myeloid|Other".
    """
    exact, loose = _index(hierarchy, str), _index(hierarchy, _loosely)
    names = [name for name in dict.fromkeys(hierarchy.names) if name]
    nodes, unmatched = [], {}
    for label in labels:
        found = exact.get(label) or loose.get(_loosely(label), [])
        if not found and "|" in label:
            tail = [_loosely(name) for name in label.split("|")]
            ends = {n: hierarchy.path(n)[-len(tail) :] for n in loose.get(tail[-1], [])}
            found = [node for node, end in ends.items() if list(map(_loosely, end)) == tail]
        node = _deepest_of_one_line(hierarchy, found) if found else None
        nodes.append(-1 if node is None else node)
        if node is None and found:
            places = ("|".join(hierarchy.path(n)[-2:]) for n in found[:_SUGGESTIONS])
            unmatched[label] = f"ambiguous: {', '.join(places)}"
        elif node is None and len(unmatched) < _LABELS_WITH_SUGGESTIONS:
            near = process.extract(
                label, names, processor=utils.default_process, limit=_SUGGESTIONS
            )
            unmatched[label] = f"nearest: {', '.join(name for name, _, _ in near)}"
        elif node is None:
            unmatched[label] = ""
    return nodes, unmatched
