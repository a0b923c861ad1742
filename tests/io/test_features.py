import pandas as pd
import pytest

from cellarbor._io.features import find_features, find_names, gene_names


@pytest.mark.parametrize("column", ["feature_name", "Symbol", "Gene Name", "gene_symbols"])
def test_genes_are_shown_by_their_symbols_where_they_have_one(column):
    var = pd.DataFrame({"gene_ids": ["a", "b"], column: ["CD3D", None]}, ["ENSG1", "ENSG2"])
    assert list(gene_names(var)) == ["CD3D", "ENSG2"]
    assert list(gene_names(var.drop(columns=column))) == ["ENSG1", "ENSG2"]


def table(names, **columns):
    return pd.DataFrame(columns, pd.Index(list(names), dtype=object))


IDS = ["ENSG1", "ENSG2", "ENSG3"]
KINDS = ["Gene Expression", "Antibody Capture"]
CASES = {
    "IDs settle a shared symbol": (
        table("AAB", gene_ids=IDS),
        table(["ENSG3.2", "ENSG2.1", "ENSG1.9"], feature_name=[*"BAA"]),
        [2, 1, 0],
    ),
    "without them it is missing": (table("AAB", gene_ids=IDS), table("BAA"), [-1, -1, 0]),
    "one list on both sides": (table("AAB", gene_ids=IDS), table("AAB"), [0, 1, 2]),
    "the same names under other IDs": (
        table(["A", "A-1", "B"], gene_ids=IDS),
        table(["A", "A-1", "B"], gene_ids=["ENSG2", "ENSG1", "ENSG9"]),
        [1, 0, -1],
    ),
    "IDs of another database": (
        table("ABC", gene_ids=IDS),
        table("CAB", gene_id=[917, 920, 925]),
        [1, 2, 0],
    ),
    "a gene without an ID": (
        table("ABC", gene_ids=IDS),
        table("CXB", gene_ids=[None, "ENSG1", "ENSG2"]),
        [1, 2, 0],
    ),
    "IDs under any heading": (table("ABC", stable=IDS), table(IDS[::-1]), [2, 1, 0]),
    "row numbers are no IDs": (table("AB", id=[1, 2]), table("BA", id=[1, 2]), [1, 0]),
    "nor names": (table("01", gene=[*"AB"]), table("01", gene=[*"BA"]), [1, 0]),
    "nor once filtered": (table("025", gene=[*"ABC"]), table("025", gene=[*"CAX"]), [1, -1, 0]),
    "numbers match no names": (table("012"), table("0123"), [-1, -1, -1]),
    "names made unique by their order": (
        table(["A", "A-1", "B"], gene_symbols=[*"AAB"]),
        table(["B", "A", "A-1"], gene_symbols=[*"BAA"]),
        [-1, -1, 0],
    ),
    "an antibody is not its gene": (
        table("AA", feature_types=KINDS),
        table("AA", feature_types=KINDS[::-1]),
        [1, 0],
    ),
    "nor where the gene is absent": (
        table("A", feature_types=KINDS[:1]),
        table("BA", feature_types=KINDS),
        [-1],
    ),
    "letter case tells species apart": (table(["CD4"]), table(["Cd4"]), [-1]),
}


@pytest.mark.parametrize("case", CASES)
def test_features_are_matched_by_id_and_else_by_name(case):
    wanted, var, expected = CASES[case]
    assert find_features(wanted, var).tolist() == expected


def test_a_typed_name_may_be_an_id_or_in_another_case():
    var = table(["Cd4", "CD4", "Il7r"], gene_ids=IDS)
    assert find_names(["CD4", "IL7R", "ENSG1.7", "x"], var).tolist() == [1, 2, 0, -1]
