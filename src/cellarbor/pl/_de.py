from collections.abc import Sequence

from anndata import AnnData
from matplotlib.axes import Axes

from cellarbor._analyses.de.results import de_of
from cellarbor._io.dataset import HeldDataset
from cellarbor._model.result import Result
from cellarbor._report.figures.responses import chosen_genes, draw_responses, responses_size
from cellarbor.pl._drawing import drawn


def responses(
    adata: AnnData,
    genes: str | Sequence[str] = (),
    *,
    case: str | None = None,
    key: str = "hdd",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Genes' changes in the narrowest clades, framed where they are shared.

    It draws the latest :func:`cellarbor.tl.de`: by default the clearest genes of each clade, and of
    several cases the first.
    """
    found = de_of(result := Result(HeldDataset(adata), key)).of_case(case)
    chosen = chosen_genes(found, [genes] if isinstance(genes, str) else list(genes))
    size, names = responses_size(found, chosen), found.names(result)
    return drawn(lambda ax: draw_responses(ax, found, chosen, names), ax, size, show)
