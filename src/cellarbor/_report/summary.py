"""What a run found, in a few plain sentences."""

import pandas as pd

_NAMED = 5
MOSTLY_ONE_SAMPLE = 0.9


def counted(count: int, one: str, several: str) -> str:
    return f"{count:,} {one if count == 1 else several}"


def what_was_found(clades: pd.DataFrame) -> str:
    n_cells, n_tips = clades["n_cells"].iloc[0], clades["is_narrowest"].sum()
    if n_tips == 1 and "edit" in clades:
        return f"The {n_cells:,} cells are one clade."
    if n_tips == 1:
        return f"The {n_cells:,} cells are one clade: no split of them is supported."
    return f"The {n_cells:,} cells fall into {n_tips:,} clades."


def how_sure(clades: pd.DataFrame) -> list[str]:
    if len(clades) == 1 and "edit" in clades:
        return []
    if len(clades) == 1:
        return ["They may still vary, but tests found neither a gap nor a clear step among them."]
    splits = clades["split"][~clades["is_narrowest"]]
    n_distinct, n_graded = ((splits == name).sum() for name in ("distinct", "graded"))
    sentences = [
        f"Of the splits between them, {counted(n_distinct, 'is', 'are')} distinct (a gap) and "
        f"{counted(n_graded, 'is', 'are')} graded (a difference without a gap, whose exact place "
        "is a choice)."
    ]
    if n_others := len(splits) - n_distinct - n_graded:
        sentences.append(f"No test supports {counted(n_others, 'other', 'others')}.")
    if clades["support"].isna().all() and n_distinct + n_graded:
        sentences.append("A graph has no cells to hold out, so this rests on its edges alone.")
    tips = clades[clades["is_narrowest"]]
    if "batch_mixing" in clades and (mixing := tips["batch_mixing"].dropna()).size:
        sentences.append(
            f"Within the clades, batches mix at {mixing.median():.2f} (0 is apart, 1 is as by "
            f"chance); the least is {mixing.min():.2f}, in {mixing.idxmin()}."
        )
    if len(own := of_one_sample(clades, "batch")):
        sentences.append(
            f"After the correction, {counted(len(own), 'clade still has', 'clades still have')} "
            f"nine in ten cells or more from one batch, such as {', '.join(own.index[:_NAMED])}."
        )
    return sentences


def of_one_sample(clades: pd.DataFrame, unit: str = "sample") -> pd.DataFrame:
    """The narrowest clades that come nearly all from one sample or batch, unless all cells do."""
    share = clades.get(f"largest_{unit}_share", pd.Series(0, clades.index))
    is_own = (share >= MOSTLY_ONE_SAMPLE) & (share.iloc[0] < MOSTLY_ONE_SAMPLE)
    return clades[clades["is_narrowest"] & is_own]


def closing_lines(clades: pd.DataFrame, output: object, column: str) -> str:
    lines = [what_was_found(clades), *how_sure(clades)]
    if own := len(of_one_sample(clades)):
        lines.append(
            f"Check the {counted(own, 'clade', 'clades')} with nine in ten cells or more "
            f"from one of the {clades['n_samples'].iloc[0]:,} samples."
        )
    if len(clades) > 1:
        largest = clades[clades["is_narrowest"]].nlargest(_NAMED, "n_cells")
        names = largest.get("name", pd.Series("", largest.index)).fillna("")
        width = largest.index.str.len().max()
        lines.append("The largest:")
        for clade, count in largest["n_cells"].items():
            lines.append(f"  {clade:<{width}} {count:>10,} cells  {names[clade]}".rstrip())
    lines.append(
        f'Each cell\'s clade is in obs["{column}"]. `cellarbor report {output}` shows them.'
    )
    return "\n".join(lines)
