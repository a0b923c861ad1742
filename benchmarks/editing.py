"""Whether accessions last, whether `compare` finds planted changes, and what edits cost."""

import re
import shlex
from contextlib import chdir
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

import cellarbor as ca
from benchmarks import common
from benchmarks.datasets import read_cells
from cellarbor.cli.main import main as command

DOCS = Path(__file__).parents[1] / "docs"
SETS = {
    "kang": ("cell_type", {}, ["NK", "CD16 Mono"]),
    "kang-integrated": ("cell_type", {"integrate": "condition"}, ["NK", "CD16 Mono"]),
    "zheng_sorted": ("level_2", {}, []),
    "zeisel": ("level_3", {}, []),
}
"""The labels, the settings, and the types to remove; by default the second and third largest."""
N_PLANTED = 5
SCALE_EDITS = {"merge, move, drop": "- merge: [{0}, {1}]\n- move: {2}\n  to: C\n- drop: {3}\n"}
SCALE_EDITS["split"] = "- split: {0}\n"


def _of_cells(adata: anndata.AnnData, column: str = "accession") -> pd.Series:
    return adata.obs["hdd_clade"].astype(object).map(ca.get.clades(adata)[column])


def _kept(old: anndata.AnnData, new: anndata.AnnData) -> dict[str, float]:
    """Of the old cells. The peer is the ID, and the ceiling the best one-to-one matching."""
    before, after = _of_cells(old), _of_cells(new)[old.obs_names]
    clades = ca.get.clades(new)
    holder = before.map(pd.Series(clades.index, clades["accession"])).fillna("none")
    ids = new.obs["hdd_clade"][old.obs_names].astype(str)
    shared = pd.crosstab(before, after).to_numpy()
    return {
        "narrowest clades": f"{before.nunique()}, {after.nunique()}",
        "same ID": float((old.obs["hdd_clade"].astype(str) == ids).mean()),
        "same accession": float((before == after).mean()),
        "ceiling": float(shared[linear_sum_assignment(-shared)].sum() / len(before)),
        "within it": float(np.mean([a.startswith(b) for a, b in zip(ids, holder, strict=True)])),
    }


def _handed_over(old: anndata.AnnData, new: anndata.AnnData, label: str) -> dict[str, float]:
    """For runs that share no cell, the labels tell whether an accession has kept its meaning."""
    common_ones = sorted(set(_of_cells(old)) & set(ca.get.clades(new)["accession"]))
    masks = [[ca.get.cells(adata, clade) for clade in common_ones] for adata in (old, new)]
    types = [
        [adata.obs[label][own].value_counts().idxmax() for own in cells]
        for adata, cells in zip((old, new), masks, strict=True)
    ]
    return {
        "accessions handed over": len(common_ones),
        "new cells in them": float(np.any(masks[1], axis=0).mean()),
        "with another main type": sum(a != b for a, b in zip(*types, strict=True)),
    }


def _called_new(old: anndata.AnnData, new: anndata.AnnData, cells: pd.Series) -> list[float]:
    """The shares of these cells, and of the others, in clades that `compare` calls new."""
    is_new = new.obs["hdd_clade"].isin(ca.tl.compare(old, new).query("change == 'new'")["new"])
    return [float(is_new[cells].mean()), float(is_new[~cells].mean())]


def _planted(adata: anndata.AnnData, other_seed: anndata.AnnData) -> dict[str, float]:
    """Random pairs of clades that both seeds have are merged in one, and sought from the other."""
    tips = [ca.get.clades(a).query("is_narrowest and n_cells >= 30") for a in (adata, other_seed)]
    both, rng = (
        sorted(set(tips[0]["accession"]) & set(tips[1]["accession"])),
        np.random.default_rng(0),
    )
    found = {"merges told": 0, "splits told": 0}
    for _ in range(N_PLANTED):
        pair = rng.choice(both, 2, replace=False)
        merged = ca.tl.merge_clades(adata, pair, name="planted", copy=True)
        for word, side, table in (
            ("merged", "old", ca.tl.compare(other_seed, merged)),
            ("split", "new", ca.tl.compare(merged, other_seed)),
        ):
            told = table.loc[table["change"] == word, f"{side}_accession"]
            found["merges told" if word == "merged" else "splits told"] += set(pair) <= set(told)
    pairs = rng.choice(both, (min(N_PLANTED, len(both) // 2), 2), replace=False)
    edits = [{"merge": pair, "name": f"planted {n}"} for n, pair in enumerate(pairs)]
    merged = ca.tl.apply_edits(adata, edits, copy=True)
    mapped = ca.tl.map(
        anndata.AnnData(adata.X, adata.obs.filter(["condition"]), adata.var), merged, copy=True
    )
    shares = [
        ca.get.cells(mapped, edit["name"])[ca.get.cells(merged, edit["name"])].mean()
        for edit in edits
    ]
    return found | {"least share that maps to its merged clade": float(min(shares))}


def _accuracy(name: str, data: Path | None) -> dict[str, dict]:
    label, settings, removed = SETS[name]
    adata = read_cells(data, name.partition("-")[0])
    adata.obs_names_make_unique()
    if "donor" in adata.obs:
        is_first = adata.obs["donor"].isin(sorted(set(adata.obs["donor"]))[:4]).to_numpy()
    else:
        is_first = np.random.default_rng(0).random(adata.n_obs) < 0.5
    with TemporaryDirectory() as folder:

        def run(cells: np.ndarray | slice, **more: object) -> anndata.AnnData:
            return ca.tl.hdd(adata[cells].copy(), copy=True, workdir=folder, **settings, **more)

        half = run(is_first)
        whole, rest = run(slice(None), inherit=half), run(~is_first, inherit=half)
        again = run(slice(None), inherit=whole, random_state=1)
        found = {
            "another seed": _kept(whole, again),
            "half, then all": _kept(half, whole),
            "no cell shared": _handed_over(half, rest, label),
            "planted": _planted(whole, again),
            "removed": {},
        }
        for kind in removed or adata.obs[label].value_counts().index[1:3]:
            is_kind = adata.obs[label] == kind
            without = run(is_first & ~is_kind.to_numpy())
            for way, new in ("shared cells", whole), ("no cell shared", rest):
                found["removed"][f"{kind}, {way}"] = _called_new(
                    without, new, is_kind[new.obs_names]
                )
    return found


def _scale(n_cells: int) -> dict[str, dict]:
    """Against the run that made the tree."""
    with TemporaryDirectory(dir=".") as folder, chdir(folder):
        cellarbor = partial(common.measured, "-m", "cellarbor")
        cellarbor("simulate", "-o", "cells.h5ad", "-n", n_cells, "--genes", 2000)
        found = {"run": cellarbor("run", "cells.h5ad", "-o", "tree.h5ad", "--rep", "X_pca")}
        tips = ca.get.clades("tree.h5ad").query("is_narrowest").nlargest(4, "n_cells").index
        for name, text in SCALE_EDITS.items():
            Path("edits.yaml").write_text(text.format(*tips))
            found[name] = cellarbor(
                "edit", "tree.h5ad", "edits.yaml", "-o", "o.h5ad", "--overwrite"
            )
        found["compare"] = cellarbor("compare", "tree.h5ad", "o.h5ad")
    return {
        name: own | {"of the run's time": own["seconds"] / found["run"]["seconds"]}
        for name, own in found.items()
    }


def _page(data: Path) -> None:
    """Runs docs/curation.md, and draws its pictures again."""
    page, names = (DOCS / "curation.md").read_text(encoding="utf-8"), {}
    blocks = re.findall(r"```(python|sh)\n(.*?)```(?:\n\n!\[.*?\]\((.*?)\))?", page, re.S)
    source, plt.show = (data / "cells" / "kang.h5ad").resolve(), lambda: None
    with TemporaryDirectory() as folder, chdir(folder):
        Path("kang.h5ad").symlink_to(source)
        for language, code, picture in blocks:
            if language == "python":
                exec(code, names)
            elif any(command(shlex.split(line)[1:]) for line in code.splitlines()):
                raise SystemExit("a command of the page failed")
            if picture:
                plt.gcf().savefig(DOCS / picture, dpi=100, bbox_inches="tight")


def main() -> None:
    parser = common.parser(__doc__, [*SETS, "scale", "page"])
    parser.add_argument("--cells", type=int, default=1_000_000, help="for the part 'scale'")
    parser.set_defaults(only=[*SETS, "scale"])
    options = parser.parse_args()
    remembered = partial(common.remembered, options.results.resolve() / "editing")
    for name in options.only:
        if name == "page":
            _page(options.data)
        elif name == "scale":
            found = remembered(f"scale-{options.cells}", partial(_scale, options.cells))
            common.show(f"{options.cells:,} cells", pd.DataFrame(found).T)
        else:
            found = remembered(name, partial(_accuracy, name, options.data))
            kept = {part: found[part] for part in ("another seed", "half, then all")}
            common.show(f"{name}: the share of cells that keep their clade's", pd.DataFrame(kept).T)
            common.show(
                "Halves, and planted edits", pd.Series(found["no cell shared"] | found["planted"])
            )
            removed = pd.DataFrame(found["removed"], ["of the type", "of other cells"])
            common.show("A type removed from the old tree: called new", removed.T)


if __name__ == "__main__":
    main()
