"""Outputs for the report's tests: with awkward names, or thousands of clades."""

from dataclasses import replace

import anndata
import numpy as np
import pandas as pd

import cellarbor as ca
from cellarbor._io.dataset import HeldDataset
from cellarbor._io.matrix import HeldMatrix
from cellarbor._model import fields
from cellarbor._model.clades import Clades
from cellarbor._model.result import Result
from cellarbor._model.storage import model_fields
from cellarbor._model.tree import Tree
from cellarbor._numerics.clustering.average_linkage import average_linkage
from cellarbor._numerics.disk.fan import fan_out

TYPES = [
    "<b>bold</b> &amp;",
    "</script><img src=x onerror=alert(1)>",
    "γδ T $x^2$",
    "=1+1 'CD4'/\"CD8\"",
    "_%{x} {{ 7*7 }}",
    "<!-- \\n",
]
GENES = ["<i>Cd3</i>", "$Ms4a1$", "Lyz\"'", "Gad1", "Aqp4", "Mbp", *(f"g{n}" for n in range(34))]
LEVELS = ["family", "<type>"]
STATES = ["<well>", "$ill_$"]


def awkward_study():
    """Six types in two families and 8 samples. The first type grows in the ill, the last is
    filed under the wrong family, and every 20th cell has only a family."""
    rng, sample = np.random.default_rng(0), np.repeat(np.arange(8), 100)
    counts = [[8, 18, 18, 18, 19, 19], [40, 12, 12, 12, 12, 12]]
    kind = np.concatenate([rng.permutation(np.repeat(range(6), counts[s // 4])) for s in range(8)])
    means = rng.normal(0, 2, (6, 12)) + rng.normal(0, 5, (2, 12))[np.arange(6) // 3]
    obs = {
        "family": np.array(["A&B", "A&B", "A&B", "<C>", "<C>", "A&B"], object)[kind],
        "<type>": np.where(np.arange(800) % 20, np.array(TYPES, object)[kind], None),
        "sample": [f"<s{number}>" for number in sample],
        "state": pd.Categorical.from_codes(sample // 4, STATES),
    }
    adata = anndata.AnnData(
        rng.poisson(0.3 + 9 * np.eye(6, len(GENES))[kind]).astype(np.float32),
        pd.DataFrame(obs, [f"<u>cell</u> {n}" for n in range(800)]).astype("category"),
        pd.DataFrame(index=GENES),
        obsm={"X_pca": means[kind] + rng.normal(0, 0.6, (800, 12))},
    )
    ca.tl.hdd(adata, use_rep="X_pca", n_landmarks=48)
    ca.tl.score(adata, LEVELS, sample_size=150)
    ca.tl.type_tree(adata, n_replicates=20)
    ca.tl.abundance(adata, sample="sample", condition="state")
    return adata


def curated_study(study):
    """Edited; with labels that join two types, halve a third and have a few cells wrong, audited
    under a hierarchy; and with tests of an age, and of genes by family."""
    obs, rng = study.obs, np.random.default_rng(0)
    clade = obs.groupby("<type>", observed=True)["hdd_clade"].first()
    given = obs["hdd_clade"].map(
        dict(zip(clade[TYPES], ["both", "both", "=one", "d", "e", "f"], strict=True))
    )
    given = given.to_numpy(object, copy=True)
    given[(given == "=one") & (rng.random(800) < 0.5)] = "other, half"
    given[np.flatnonzero(given == "d")[:7]] = "both"
    obs["given"] = given
    obs["group"] = np.where(np.isin(given, ["d", "e"]), "second", "first")
    obs["age"] = 20.5 + 5 * obs["sample"].cat.codes
    study.X[(obs["state"] == STATES[1]).to_numpy(), 10] += 6
    ca.tl.rename_clades(
        study, {clade[TYPES[0]]: "A name that is long enough to need a second line"}
    )
    ca.tl.merge_clades(study, list(clade[TYPES[3:5]]), name="<merged>")
    ca.tl.audit(study, "given", levels=["group", "given"])
    ca.tl.abundance(study, sample="sample", condition="age")
    ca.tl.de(study, sample="sample", condition="state", groupby="group")
    return study


def mapped_sample(study):
    """Some of the study's first three types, moved a little, and two types that it lacks."""
    rng = np.random.default_rng(1)
    known = study[study.obs["<type>"].isin(TYPES[:3]).to_numpy()][:150]
    new = np.repeat([0, 1], [60, 40])
    points = np.vstack([known.obsm["X_pca"], rng.normal(0, 8, (2, 12))[new]])
    points += rng.normal(0, 1, points.shape) * np.repeat([0.05, 0.6], [150, 100])[:, None]
    counts = np.vstack([known.X, rng.poisson(0.3 + 9 * np.eye(2, len(GENES), 20)[new])])
    query = anndata.AnnData(counts.astype(np.float32), var=study.var, obsm={"X_pca": points})
    ca.tl.map(query, study, label="<type>", correct=False)
    return query


def _clades(tree, sizes, rng):
    ids, nodes, of_leaf = [], [], np.empty(tree.n_leaves, np.int32)
    pending = [("C", int(tree.nodes[-1]))]
    while pending:
        name, node = pending.pop()
        if node < tree.n_leaves:
            of_leaf[node] = len(ids)
        else:
            first, second = tree.linkage[node - tree.n_leaves, :2].astype(int)
            pending += [(f"{name}2", second), (f"{name}1", first)]
        ids.append(name)
        nodes.append(node)
    split = rng.choice(np.array(["distinct", "graded"], object), len(ids))
    split[of_leaf] = "unsupported"
    support, effect = rng.uniform([[0.95], [3]], [[1], [9]], (2, len(ids)))
    return Clades(np.array(ids, object), np.array(nodes), split, support, effect, of_leaf, sizes)


def _markers(clades, n_markers, rng):
    rows = pd.MultiIndex.from_product([clades.ids[1:], ["sister", "rest"], range(n_markers)])
    table = rows.to_frame(index=False, name=["clade", "against", "gene"])
    table["gene"] = [f"GENE{number}" for number in rng.integers(20_000, size=len(table))]
    measures = ["score", "log2_fold_change", "share", "share_other"]
    return table.astype("category").assign(**{name: rng.random(len(table)) for name in measures})


def with_many_clades(run, n_tips, n_cells, n_markers=25):
    """A random tree in the place of a run's, with cells, markers and samples to go with it."""
    rng, model = np.random.default_rng(0), Result(HeldDataset(run)).model
    leaves = np.append(np.arange(n_tips), n_tips * rng.random(n_cells - n_tips) ** 2).astype("i4")
    sizes, places = np.bincount(leaves), rng.normal(size=(n_tips, 2)) @ [1, 1j]
    tree = Tree(average_linkage(np.abs(places[:, None] - places), sizes))
    clades, local = _clades(tree, sizes, rng), rng.uniform(-0.7, 0.7, (n_cells, 2))
    tips = clades.of_leaf[leaves]
    samples = pd.Categorical(rng.integers(200, size=n_cells)).rename_categories("donor {}".format)
    names = pd.Index([f"AAACCTGAGAAACCAT-{cell}" for cell in range(n_cells)], dtype=object)
    adata = anndata.AnnData(obs=pd.DataFrame({"sample": samples}, names))
    values = {
        fields.LEAF: leaves,
        fields.CLADE: clades.column(tips),
        fields.NODE: HeldMatrix(np.resize(run.obsm["hdd_node"], (n_cells, 2))),
        fields.DISK: HeldMatrix(fan_out(clades.parent, clades.n_cells).place(tips, local)),
        fields.MARKERS: _markers(clades, n_markers, rng),
    }
    stored = model_fields(replace(model, tree=tree, clades=clades), "hdd")
    (stored | fields.additions_of("hdd", values)).attach(adata)
    return adata
