import pandas as pd
import pytest

from cellarbor._fit.mitochondria import check_mito_genes, mitochondrial_genes

NUCLEAR = ["MT1A", "MTOR", "Mt2", "MTRNR2L8", "MTND1P23", "DNMT-1", "ENSG00000198889", "COX1"]


@pytest.mark.parametrize(
    "name",
    [
        *("MT-CO1", "mt-Nd4l", "Mt-co1", "MT.ND1", "GRCh38_MT-CYB", "mm10___mt-Rnr2", "mt:CoI"),
        *("ENSG00000198804", "ENSG00000210082.2", "ENSMUSG00000065947", "ENSMUSG00000064370"),
    ],
)
def test_human_and_mouse_are_known_by_symbol_or_id(name):
    assert list(mitochondrial_genes(pd.DataFrame(index=[*NUCLEAR, name]))) == [len(NUCLEAR)]


def test_symbols_may_be_in_a_column():
    var = pd.DataFrame({"feature_name": pd.Categorical(["CD3E", "MT-CO1"])}, ["x", "y"])
    assert list(mitochondrial_genes(var)) == [1]


def test_the_user_names_them():
    var = pd.DataFrame({"mt": [False, True, False, False]}, ["ctc-1", "ctc-2", "nduo.1", "MT-CO1"])
    for names, expected in {"CTC-*": [0, 1], "nduo.1": [2], "mt": [1], "None": []}.items():
        assert list(mitochondrial_genes(var, [names])) == expected
    with pytest.raises(ValueError, match="matches none of the genes, which begin with ctc-1"):
        check_mito_genes(var, ["ctc.1"])
    with pytest.raises(ValueError, match="every gene"):
        check_mito_genes(var, ["*"])
