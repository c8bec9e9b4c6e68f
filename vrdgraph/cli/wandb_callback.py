"""Logging per-predicate tables and drawings to Weights & Biases."""

from contextlib import suppress
from typing import Any

from pytorch_lightning import Callback, Trainer
from pytorch_lightning.loggers import WandbLogger

from vrdgraph.data.images import find_image
from vrdgraph.errors import InputError
from vrdgraph.metrics.report import get_predicate_rows
from vrdgraph.models import RelationModel
from vrdgraph.structures.batch import Batch

MAX_DRAWINGS = 8


class LogToWandb(Callback):
    """After a test or a validation of its own, logs each predicate's recalls and a few drawn predictions."""

    def on_test_batch_end(
        self,
        trainer: Trainer,
        pl_module: Any,
        outputs: Any,
        batch: Batch,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if batch_idx or dataloader_idx or not _should_log(trainer, pl_module):
            return
        from vrdgraph.drawing import draw_comparison  # matplotlib is slow to import

        drawings = {}
        for truth, predicted in zip(
            batch.scenes[:MAX_DRAWINGS], pl_module.predict_step(batch, 0), strict=False
        ):
            figure = None
            with suppress(InputError):  # a model without pixels runs whatever the state of the images
                figure = draw_comparison(
                    truth, predicted, find_image(truth.image, pl_module.data.image_folder)
                )
            drawings[truth.image] = (figure or draw_comparison(truth, predicted)).to_image()
        key = f"{'test' if trainer.testing else 'val'}/predictions"
        _get_logger(trainer).log_image(key, list(drawings.values()), caption=list(drawings))

    on_validation_batch_end = on_test_batch_end

    def on_test_end(self, trainer: Trainer, pl_module: Any) -> None:
        if _should_log(trainer, pl_module):
            columns, rows = get_predicate_rows((result := pl_module.results[0]).model)
            data = [[name, *values] for name, values in rows.items()]
            _get_logger(trainer).log_table(f"{result.split}/predicates", ["predicate", *columns], data)

    on_validation_end = on_test_end


def _should_log(trainer: Trainer, model: Any) -> bool:
    return trainer.is_global_zero and trainer.state.fn != "fit" and isinstance(model, RelationModel)


def _get_logger(trainer: Trainer) -> WandbLogger:
    return next(logger for logger in trainer.loggers if isinstance(logger, WandbLogger))
