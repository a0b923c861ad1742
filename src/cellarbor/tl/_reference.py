"""The arguments by which several tools take a reference."""

from collections.abc import Sequence
from os import PathLike

from cellarbor.config import ReferenceConfig
from cellarbor.errors import InputError
from cellarbor.hierarchy.model import Hierarchy
from cellarbor.stages.reference import Reference, from_hierarchy, load_reference
from cellarbor.store.dataset import Dataset
from cellarbor.yaml_files import validated

Levels = str | Sequence[str] | None
HierarchySource = Hierarchy | str | PathLike[str] | None


def given_reference(
    dataset: Dataset, levels: Levels, hierarchy: HierarchySource, label: str | None
) -> Reference | None:
    if isinstance(hierarchy, Hierarchy):
        if levels is not None:
            raise InputError("give either levels or a hierarchy, not both")
        return from_hierarchy(dataset, hierarchy, label)
    if isinstance(levels, str):
        levels = [levels] if levels in dataset.keys("obs") else levels.split(",")
    settings = {"levels": () if levels is None else list(levels), "hierarchy": hierarchy}
    return load_reference(dataset, validated(ReferenceConfig, settings | {"label": label}))
