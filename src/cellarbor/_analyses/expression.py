"""The expression that the data of a finished result hold, if any."""

from cellarbor._engine.context import Context
from cellarbor._fit.embedding.kinds import expression_of
from cellarbor._fit.embedding.survey import open_source
from cellarbor._fit.pipeline import expression_beside
from cellarbor._fit.values import Expression
from cellarbor._model.result import Result


def _layer_of(result: Result) -> str | None:
    """That the run read, if it is still there."""
    element = result.model.health.input
    is_there = element.startswith("layers/") and not result.queries and result.dataset.has(element)
    return element if is_there else None


def expression_elements(result: Result) -> list[str]:
    """The run's own layer; else X and raw, where they have genes."""
    if layer := _layer_of(result):
        return [layer]
    return [name for name in result.dataset.keys("") if result.dataset.matrix(name).shape[1]]


def expression_in(context: Context, result: Result) -> Expression | None:
    config = result.model.params.model_copy(update={"within": None})
    if layer := _layer_of(result):
        source = open_source(context, result.dataset, config)
        return expression_of(source, result.dataset.var(layer), config.kind)
    if result.queries or not (config.rep or config.graph or config.layer is None):
        config = config.model_copy(update={"kind": "auto"})  # that was said of another matrix
    return expression_beside(context, result.dataset, config)
