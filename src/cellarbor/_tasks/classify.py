"""Cell typing from a request to its fields: fit or load a model, then label."""

from dataclasses import dataclass
from pathlib import Path

from cellarbor._analyses.reference import Reference
from cellarbor._analyses.typing.pipeline import check_labelling, fit_model, label_cells
from cellarbor._engine.context import Context
from cellarbor._errors import InputError
from cellarbor._io.additions import Additions
from cellarbor._io.files import written_aside
from cellarbor._model.result import Result
from cellarbor.learn._typing_model import TypingModel


@dataclass(frozen=True)
class Typing:
    model: Path | None
    save_model: Path | None
    kernel: str
    threshold: float
    max_train: int
    key_added: str | None
    seed: int

    def run(self, context: Context, result: Result, known: Reference | None) -> Additions:
        key_added = self.key_added or f"{result.key}_type"
        if key_added == result.key or "/" in key_added:
            raise InputError(f"{key_added!r} cannot be the key to add")
        check_labelling(result.dataset, self.threshold, key_added)
        if self.model:
            model = TypingModel.load(self.model)
        elif known is None:
            raise InputError("name the labels to learn from, or a stored model")
        else:
            settings = {"max_train": self.max_train, "seed": self.seed}
            model = fit_model(context, result, known, kernel=self.kernel, **settings)
        additions = label_cells(
            context, result, model, known, threshold=self.threshold, key_added=key_added
        )
        if self.save_model:
            with written_aside(self.save_model) as aside:
                model.save(aside)
        return additions
