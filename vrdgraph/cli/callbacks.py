"""The run directory, and the callbacks that write its files."""

import json
import shutil
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.cli import SaveConfigCallback
from pytorch_lightning.loggers import CSVLogger
from pytorch_lightning.utilities import rank_zero_only
from torch import Tensor

from vrdgraph.data.scene_file import write_scenes
from vrdgraph.metrics.report import to_json_values
from vrdgraph.structures.scene import Scene
from vrdgraph.utils.distributed import gather_objects
from vrdgraph.utils.files import write_atomically


class RunLogger(CSVLogger):
    """Reserves its version by creating the directory, so that concurrent runs cannot get the same one."""

    @cached_property
    def version(self) -> int:
        return self._reserve_version(first := int(super().version)) or first

    @rank_zero_only  # Lightning broadcasts the directory
    def _reserve_version(self, version: int) -> int:
        while True:
            try:
                Path(self.root_dir, f"version_{version}").mkdir(parents=True)
                return version
            except FileExistsError:
                version += 1


class BestCheckpoint(ModelCheckpoint):
    """Always writes ``best.ckpt``. A resumed run, which has a new directory, starts from the earlier best.

    A ``train/`` monitor is averaged over the epoch. While the monitor is NaN, the latest epoch is kept.
    """

    def __init__(self, monitor: str | None, mode: str) -> None:
        super().__init__(filename="best", monitor=monitor, mode=mode, enable_version_counter=False)
        self._train_values: list[Tensor] = []

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._train_values.clear()

    def on_train_batch_end(self, trainer: Trainer, *args: Any, **kwargs: Any) -> None:
        if (self.monitor or "").startswith("train/") and self.monitor in trainer.callback_metrics:
            self._train_values.append(trainer.callback_metrics[self.monitor].clone())
        super().on_train_batch_end(trainer, *args, **kwargs)

    def _monitor_candidates(self, trainer: Trainer) -> dict[str, Tensor]:
        candidates = super()._monitor_candidates(trainer)
        if self.monitor and self._train_values:
            candidates[self.monitor] = trainer.strategy.reduce(torch.stack(self._train_values).mean())
        return candidates

    def check_monitor_top_k(self, trainer: Trainer, current: Tensor | None = None) -> bool:
        is_better = super().check_monitor_top_k(trainer, current)
        # Lightning stores NaN as an infinite score.
        return is_better or (self.best_model_score is not None and not self.best_model_score.isfinite())

    def on_load_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        state = checkpoint.get("callbacks", {}).get(self.state_key)
        previous_best = Path(trainer.ckpt_path or ".").with_name("best.ckpt")
        if (
            trainer.state.fn != "fit"
            or not state
            or state["best_model_score"] is None
            or not previous_best.is_file()
        ):
            return
        path = str(Path(self.dirpath or ".", previous_best.name))
        if trainer.is_global_zero:
            with write_atomically(Path(path)) as temporary_path:
                shutil.copyfile(previous_best, temporary_path)
        state.update(dirpath=self.dirpath, best_model_path=path, kth_best_model_path=path)
        state["best_k_models"] = {path: state["best_model_score"]}

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not self.best_model_path:  # the run ended before its first validation
            self.best_model_path = str(Path(self.dirpath or ".", "best.ckpt"))
            trainer.save_checkpoint(self.best_model_path)


class SaveConfig(SaveConfigCallback):
    """Writes ``config.yaml``, and gives the config to each further logger, such as Weights & Biases."""

    def save_config(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        config = json.loads(self.parser.dump(self.config, format="json"))
        for logger in trainer.loggers[1:]:
            logger.log_hyperparams(config)


class SaveResults(Callback):
    """Writes ``test.json`` or ``validate.json``: each printed table, with every predicate's recall."""

    def teardown(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        directory = Path(trainer.log_dir or ".")
        if stage in ("validate", "test") and trainer.is_global_zero:
            tables = [
                {key: to_json_values(x) if isinstance(x, dict) else x for key, x in asdict(result).items()}
                for result in pl_module.results
            ]
            with write_atomically(directory / f"{getattr(stage, 'value', stage)}.json") as temporary_path:
                temporary_path.write_text(json.dumps(tables, indent=1))


class SavePredictions(Callback):
    """Writes ``predictions.jsonl``, a scene file."""

    def on_predict_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.scenes: list[Scene] = []

    def on_predict_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any, **__: Any
    ) -> None:
        self.scenes += outputs

    def on_predict_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        path = Path(trainer.log_dir or ".", "predictions.jsonl")
        scenes = gather_objects(self.scenes, trainer.world_size)
        if trainer.is_global_zero:
            write_scenes(scenes, path)
            print(f"Predictions: {path}")
