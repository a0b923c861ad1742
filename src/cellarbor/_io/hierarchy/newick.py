"""Reading and writing trees in Newick format."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cellarbor._errors import InputError
from cellarbor._io.hierarchy.model import MAX_DEPTH, Hierarchy, check_size, room_to_recurse
from cellarbor._io.text import read_text

_QUOTED_OR_COMMENT = re.compile(r"'[^']*'|\[[^\[\]]*\]")
_TOKEN = re.compile(
    r"""'[^']*' | \[[^\[\]]*\] | :[^(),;\[]*
    | "(?P<doubled>[^"\n]+)" | (?P<bare>[^\s(),:;\[\]'][^(),:;\[\]\r\n]*)""",
    re.VERBOSE,
)
_SAFE_NAME = re.compile(r"(?:[^\W_]|[.+/-])+")


def _strictly_quoted(token: re.Match[str]) -> str:
    """scHPL and people leave names with spaces bare, or put them in double quotes."""
    name = token["doubled"] or token["bare"]
    return "'" + name.strip().replace("'", "''") + "'" if name else token[0]


def read_newick(path: Path) -> Hierarchy:
    import dendropy

    text = _TOKEN.sub(_strictly_quoted, read_text(path).strip())
    bare = np.frombuffer(_QUOTED_OR_COMMENT.sub("", text).encode(), np.uint8)
    check_size(int(np.isin(bare, list(b",(")).sum()))
    depth = np.cumsum((bare == ord("(")).astype(np.int32) - (bare == ord(")"))).max(initial=0)
    if depth > MAX_DEPTH:
        raise InputError(f"{path} is nested {depth:,} deep; the limit is {MAX_DEPTH:,}")
    try:
        with room_to_recurse():
            trees = dendropy.TreeList.get(
                data=text if text.endswith(";") else f"{text};",
                schema="newick",
                preserve_underscores=True,
                suppress_leaf_node_taxa=True,
            )
    except (dendropy.utility.error.DataParseError, ValueError) as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(
            f"{path} is not valid Newick; quote names that hold any of ,:;()[] ({cause})"
        ) from None
    if len(trees) != 1:
        raise InputError(f"{path} holds {len(trees)} trees, not one")
    nodes = list(trees[0].preorder_node_iter())
    lengths = [node.edge.length for node in nodes[1:]]
    if None in lengths and any(length is not None for length in lengths):
        raise InputError(f"{path} gives lengths for some branches only; give all or none")
    if not all(length is None or 0 <= length < np.inf for length in lengths):
        raise InputError(f"{path} has a negative or infinite branch length")
    position = {id(node): at for at, node in enumerate(nodes)}
    parents = [
        {position[id(node.parent_node)]: 1.0 if length is None else float(length)}
        for node, length in zip(nodes[1:], lengths, strict=True)
    ]
    return Hierarchy([node.label or "" for node in nodes], [{}, *parents])


def _quoted(name: str) -> str:
    if _SAFE_NAME.fullmatch(name):
        return name
    # Newick doubles an apostrophe, but ape reads such a name as NA. Labels match with either.
    return "'" + name.replace("'", "\N{RIGHT SINGLE QUOTATION MARK}") + "'"


def to_newick(
    linkage: np.ndarray,
    names: Sequence[str],
    support: Sequence[float] | None = None,
    *,
    inner_names: Sequence[str] | None = None,
) -> str:
    """A SciPy linkage with branch lengths in full, so that the tree stays ultrametric.

    An inner node is labelled by its entry of `inner_names`, or, if that is empty, by its `support`.
    """
    texts = dict(enumerate(map(_quoted, names)))
    heights = [0.0] * len(names) + linkage[:, 2].tolist()
    for row, pair in enumerate(linkage[:, :2].astype(int).tolist()):
        node = len(names) + row
        sides = (f"{texts.pop(child)}:{heights[node] - heights[child]!r}" for child in pair)
        label = "" if support is None else f"{support[row]:.2f}"
        if inner_names is not None and inner_names[row]:
            label = _quoted(inner_names[row])
        texts[node] = f"({','.join(sides)}){label}"
    return texts.popitem()[1] + ";\n"
