import dataclasses
import subprocess
import sys

import anndata
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.cluster.hierarchy import to_tree
from support import ROOT, cells, saved

from cellarbor import InputError
from cellarbor._io.anndata.file_dataset import FileDataset
from cellarbor._io.dataset import HeldDataset
from cellarbor._model import fields
from cellarbor._model.result import Result


@pytest.fixture(scope="module")
def slim(tmp_path_factory):
    """Counts, and their output without them."""
    from cellarbor.cli.main import main

    folder, counts = tmp_path_factory.mktemp("slim"), cells(200, n_genes=90, non_zeros=50)
    options = ["--slim", "--n-genes", "40", "--n-pcs", "8", "--n-landmarks", "24"]
    source = saved(counts, folder / "in.h5ad")
    assert main(["run", str(source), "-o", str(folder / "out.h5ad"), *options]) == 0
    return counts, folder / "out.h5ad"


def test_the_stored_transform_gives_the_embedding_again(slim):
    counts, output = slim
    transform = Result(FileDataset(output)).model.transform
    expected = anndata.read_h5ad(output).obsm["hdd_pca"]
    np.testing.assert_allclose(transform.embed(counts.X), expected, atol=1e-4)
    values = counts.X.toarray()
    logged = np.log1p(values / values.sum(1, keepdims=True) * transform.depth)
    chosen = logged[:, counts.var_names.get_indexer(transform.genes)]
    chosen = np.minimum(chosen, transform.ceilings) * transform.weights
    np.testing.assert_allclose((chosen - transform.means) @ transform.axes, expected, atol=1e-4)


def test_the_model_survives_a_subset_a_write_and_a_read(ca, slim, tmp_path):
    whole, mask = anndata.read_h5ad(slim[1]), np.arange(200) % 3 == 1
    assert not any(map(sp.issparse, whole.obsm.values()))
    path = saved(whole[mask].copy(), tmp_path / "part.h5ad")
    before = Result(HeldDataset(whole)).model
    for dataset in FileDataset(path), HeldDataset(anndata.read_h5ad(path)):
        after = Result(dataset).model
        assert (after.run, after.params) == (before.run, before.params)
        np.testing.assert_array_equal(after.centres, before.centres)
        np.testing.assert_array_equal(after.transform.axes, before.transform.axes)
        np.testing.assert_array_equal(after.tree.linkage, before.tree.linkage)
    np.testing.assert_allclose(ca.get.distances(path, None), ca.get.distances(whole, mask))
    assert (ca.get.step(path) != ca.get.step(whole)[mask]).nnz == 0
    with pytest.raises(dataclasses.FrozenInstanceError):
        before.run = "other"


def test_a_tree_knows_its_parents_and_members(finished):
    tree = Result(HeldDataset(finished)).tree
    for node in to_tree(tree.linkage, rd=True)[1]:
        assert tree.members(node.id).tolist() == node.pre_order()
        if not node.is_leaf():
            assert tree.parents[[node.left.id, node.right.id]].tolist() == [node.id] * 2
    assert tree.parents[-1] == -1


def test_a_result_that_lost_a_part_says_so(ca, finished):
    del finished.uns["hdd"]["diffusion"]["rates"]
    with pytest.raises(InputError, match=r"lost a part.*rates"):
        ca.get.distances(finished, [0])


def test_all_that_a_run_stores_is_in_the_table_and_the_table_is_in_the_manual(slim):
    def elements(group, value):
        is_open = isinstance(value, dict) and group not in declared
        return (
            [e for k, v in value.items() for e in elements(f"{group}/{k}", v)]
            if is_open
            else [group]
        )

    adata, declared = anndata.read_h5ad(slim[1]), {f.element("hdd", 8) for f in fields.TABLE}
    stored = elements("uns", dict(adata.uns))
    stored += [f"{g}/{k}" for g in ("obs", "obsm", "obsp") for k in getattr(adata, g) if "hdd" in k]
    assert len(stored) > 25
    assert set(stored) <= declared
    assert fields.markdown_table() in (ROOT / "docs/format.md").read_text(encoding="utf-8")


def test_reading_a_distance_loads_no_queue_code(slim):
    code = (
        "import sys, cellarbor as ca; ca.get.distances(sys.argv[1], [0, 1])\n"
        "print([m for m in sys.modules if m.startswith(('dask_jobqueue', 'cellarbor._cluster'))])"
    )
    done = subprocess.run([sys.executable, "-c", code, slim[1]], capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr
