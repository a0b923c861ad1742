"""The tree over the leaves, and the clades in it."""

import numpy as np

from cellarbor._engine.context import Context
from cellarbor._engine.parts import Arrays
from cellarbor._engine.stage import Stage, Step
from cellarbor._fit.values import Distances, Groups, Leaves
from cellarbor._io.fingerprints import array_key
from cellarbor._model.clades import ROOT, Clades
from cellarbor._model.model import Model
from cellarbor._model.sizes import Work
from cellarbor._model.tree import Tree
from cellarbor._numerics.clustering.average_linkage import average_linkage
from cellarbor._numerics.clustering.linkage import build_tree
from cellarbor._numerics.clustering.split_test import VERDICTS

TREE = Step(
    "tree",
    2,
    lambda size: 32 * size.leaves**2,
    "a lower --n-landmarks",
    time=lambda size: Work(0.2 * size.landmark_ratio**2),
)


def _linked(between: Distances, sizes: np.ndarray, group: np.ndarray) -> Arrays:
    return {"linkage": average_linkage(between.summed(), sizes, group)}


def _as_in_format_1(between: Distances) -> np.ndarray:
    return build_tree(between.summed())


def find_tree(context: Context, between: Distances, sizes: np.ndarray, nesting: np.ndarray) -> Tree:
    """`nesting` is leaves × levels. The leaves of a group are numbered in a row."""
    group = np.cumsum(np.diff(nesting[:, -1], prepend=nesting[0, -1]) != 0)
    if nesting.shape[1] > 1:
        group = np.column_stack([nesting[:, :-1], group])

    def build(stage: Stage) -> dict:
        stage.compute_parts("linking", _linked, [(between, sizes, group)])
        return {}

    inputs = {"distances": between.key, "sizes": array_key(sizes), "group": array_key(group)}
    return Tree(context.stage(TREE, inputs, build).parts("linking").read(0)["linkage"])


def tree_again(context: Context, between: Distances, model: Model) -> Tree:
    """The tree of a stored run."""
    if model.clades is None or model.nesting is None:
        return Tree(context.map("linking", _as_in_format_1, [(between,)])[0])
    return find_tree(context, between, model.clades.leaf_sizes, model.nesting)


def clades_in(tree: Tree, leaves: Leaves, groups: Groups) -> Clades:
    """With each split, the weakest test between a group on each of its sides."""
    boundaries, between = groups.record.weakest_first(groups.ends)
    of_leaf, pending = np.empty(tree.n_leaves, np.int32), [(ROOT, int(tree.nodes[-1]))]
    ids: list[str] = []
    nodes, splits = [], []
    while pending:
        name, node = pending.pop()
        members = tree.members(node)
        if np.ptp(leaves.group[members]) == 0:
            of_leaf[members] = len(ids)
            splits.append(groups.record.refused[groups.ends[leaves.group[members[0]]]])
        else:
            larger, smaller = tree.linkage[node - tree.n_leaves, :2].astype(int)
            sides = (np.unique(leaves.group[tree.members(side)]) for side in (larger, smaller))
            splits.append(boundaries[between[np.ix_(*sides)].min()])
            pending += [(f"{name}2", smaller), (f"{name}1", larger)]
        ids.append(name)
        nodes.append(node)
    return Clades(
        ids=np.array(ids, object),
        node=np.array(nodes),
        split=np.array([VERDICTS[split.verdict] for split in splits], object),
        split_support=np.array([split.support for split in splits]),
        split_effect=np.array([split.effect for split in splits]),
        of_leaf=of_leaf,
        leaf_sizes=leaves.sizes,
        group_of_leaf=groups.ends[leaves.group],
    )
