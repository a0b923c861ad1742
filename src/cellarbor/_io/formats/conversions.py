"""Lines to paste that convert what is not read: an R object, or expression as a text table."""

import json
from pathlib import Path

from cellarbor._errors import InputError

R_SUFFIXES = (".rds", ".rdata", ".rda", ".robj", ".qs", ".h5seurat")

_LOADERS = {
    ".rds": "readRDS({})",
    ".qs": "qs::qread({})",
    ".h5seurat": "SeuratDisk::LoadH5Seurat({})",
}
_CONVERSION = """\
    x <- {load}
    seurat <- inherits(x, "Seurat")
    m <- if (seurat) SeuratObject::GetAssayData(x[["RNA"]], "counts") else BiocGenerics::counts(x)
    dir.create({folder}); setwd({folder})
    Matrix::writeMM(as(m, "CsparseMatrix"), "matrix.mtx")
    writeLines(rownames(m), "features.tsv"); writeLines(colnames(m), "barcodes.tsv")
    write.csv(if (seurat) x[[]] else SummarizedExperiment::colData(x), "metadata.csv")"""


def refusal_of_r(path: Path) -> InputError:
    folder = path.with_name(f"{path.stem}_counts")
    load = _LOADERS.get(path.suffix.lower(), "get(load({}))").format(_quoted(path))
    return InputError(
        f"{path} is an R object. Convert it in R:\n"
        + _CONVERSION.format(load=load, folder=_quoted(folder))
        + f"\nand then give cellarbor the folder {folder}"
    )


def advice_on_a_table(path: Path) -> str:
    """Nothing in such a table tells cells from genes for certain, so its owner has to say."""
    reader = "read_excel" if ".xlsx" in path.suffixes else "read_csv"
    options = "" if reader == "read_excel" else 'sep=None, engine="python", '
    target = path.with_name(f"{path.name.partition('.')[0]}.h5ad")
    return (
        "A table of expression must first be saved as .h5ad, in Python:\n"
        "    import anndata, pandas\n"
        f"    table = pandas.{reader}({_quoted(path)}, {options}index_col=0)\n"
        f"    anndata.AnnData(table).write_h5ad({_quoted(target)})\n"
        "That is for cells in rows. With genes in rows, write table.T in the last line"
    )


def _quoted(path: Path) -> str:
    return json.dumps(path.as_posix(), ensure_ascii=False)
