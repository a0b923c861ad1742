"""Comparing two trees of clades."""

from functools import partial
from os import PathLike

import pandas as pd
from anndata import AnnData

from cellarbor._model.result import Result
from cellarbor._tasks.comparison import compared, earlier_result
from cellarbor._tasks.editing import opened
from cellarbor._tasks.session import MOST_CELLS_IN_PROCESS, session


def compare(
    old: AnnData | str | PathLike[str],
    new: AnnData | str | PathLike[str],
    *,
    key: str = "hdd",
    old_key: str | None = None,
) -> pd.DataFrame:
    """List what was kept, moved, split, merged, new or gone between two trees.

    Clades are matched by the cells that both have. Without such cells, a sample of each tree is
    mapped onto the other. Neither result changes. :func:`cellarbor.pl.compare` draws the table.

    Parameters
    ----------
    old, new
        Results of runs, or the paths of their files.
    key, old_key
        The key of the new run, and of the old one if that differs.

    Returns
    -------
    A row for each pair of narrowest clades that belong together, and for each clade that has no
    counterpart. `change` says what happened, `old` and `new` are the IDs, and `share_of_old` and
    `share_of_new` are the shares of each clade's cells that lie in the other.
    """
    before = earlier_result(opened(old), key, old_key)
    after = Result(opened(new), key)
    is_small = max(before.dataset.n_obs, after.dataset.n_obs) <= MOST_CELLS_IN_PROCESS
    return compared(before, after, partial(session, in_process=is_small))
