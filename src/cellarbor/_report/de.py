"""Differential expression as a few lines."""

import pandas as pd

from cellarbor._analyses.de.results import DifferentialExpression

_LINES_SHOWN = 15
_GENES_NAMED = 4


def by_group(found: DifferentialExpression) -> pd.DataFrame:
    """The groups that have responses, those with most first, each with its clearest genes."""
    keys, responses = [*found.groups.filter(["case"]), "group"], found.responses
    is_up = responses["log2_fold_change"] > 0
    table = found.groups.loc[found.groups["n_responses"] > 0, [*keys, "n_cells", "n_responses"]]
    for name, rows in (("up", responses[is_up]), ("down", responses[~is_up])):
        clearest = rows.groupby(keys).head(_GENES_NAMED).groupby(keys)["gene"].agg(" ".join)
        table = table.join(clearest.rename(name), on=keys).astype({name: object})
        table[name] = table[name].where(table[name].notna(), "")
    return table.sort_values("n_responses", ascending=False, kind="stable")


def summary(found: DifferentialExpression, names: dict[str, str]) -> str:
    about, table, scopes = found.about, by_group(found), found.responses["scope"].value_counts()
    n_genes, n_tested = found.responses["gene"].nunique(), found.table["gene"].nunique()
    lines = [
        about["comparison"],
        f"Of {n_tested:,} genes, {n_genes:,} respond in some group at a false discovery rate of "
        f"{about['fdr']:g}, and {found.n_sure_genes:,} when all groups are taken together.",
    ]
    if n_genes:
        if names:
            table.insert(
                table.columns.get_loc("group") + 1,
                "name",
                [names.get(g, "") for g in table["group"]],
            )
        lines += [
            f"{scopes.get('all', 0):,} responses are shared by all cells, and "
            f"{scopes.get('particular', 0):,} are particular to one group. "
            "Each is listed with the broadest group that shares it:",
            table.head(_LINES_SHOWN).to_string(index=False),
        ]
    if len(table) > _LINES_SHOWN:
        lines.append(f"… and {len(table) - _LINES_SHOWN:,} more, which --responses writes")
    return "\n".join(lines)
