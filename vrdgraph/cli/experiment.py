"""LightningCLI with safe checkpoints and a new directory for each run."""

import argparse
import json
import os
import signal
import sys
from functools import cache
from typing import Any, Literal

from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.cli import ArgsType, LightningArgumentParser, LightningCLI
from pytorch_lightning.loggers import WandbLogger
from pytorch_lightning.utilities import rank_zero_info

from vrdgraph.checkpoint.loading import load_unbuilt_model
from vrdgraph.checkpoint.serialization import get_class_path, to_config
from vrdgraph.cli.callbacks import BestCheckpoint, RunLogger, SaveConfig, SavePredictions, SaveResults
from vrdgraph.cli.common import add_import_option, import_modules
from vrdgraph.cli.restoring import check_dataset_is_named, check_detector_is_unchanged
from vrdgraph.cli.wandb_callback import LogToWandb
from vrdgraph.configs import resolve_config_names
from vrdgraph.data.datamodule import SceneDataModule
from vrdgraph.errors import InputError
from vrdgraph.models import RelationModel, SceneModel


class ExperimentCLI(LightningCLI):
    """Runs ``fit``, ``validate``, ``test`` or ``predict`` when it is constructed."""

    def __init__(self, args: list[str] | None = None) -> None:
        super().__init__(
            SceneModel,
            SceneDataModule,
            subclass_mode_model=True,
            save_config_callback=SaveConfig,
            trainer_defaults={"default_root_dir": "runs", "max_epochs": 30},
            seed_everything_default=0,
            parser_kwargs={"prog": "lightning", "description": "Train and score scene graph models."},
            args=args,
            auto_configure_optimizers=False,  # it would collect the parameters before they are built
            load_from_checkpoint_support=False,  # it would store the name of a function to call on loading
        )

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument(
            "--monitor",
            type=str | None,
            help="The metric that selects best.ckpt: val/R@100, or a detector's val/mAP.",
        )
        parser.add_argument(
            "--monitor_mode",
            type=Literal["min", "max"] | None,
            help="Which way the monitor is better. By default min for a loss or a train/ key, else max.",
        )
        parser.add_argument("--test_after_fit", type=bool, default=True, help="End fit by testing best.ckpt.")
        parser.add_argument(
            "--finetune",
            type=str | None,
            help="A checkpoint whose weights start a new run, on any vocabulary.",
        )
        parser.add_argument(
            "--wandb", type=bool, default=False, help="Log to Weights & Biases too, with tables and drawings."
        )
        parser.epilog = (
            "--import MODULE imports a module first, for a config or checkpoint with your own parts."
        )

    def parse_arguments(self, parser: LightningArgumentParser, args: ArgsType) -> None:
        early_parser = argparse.ArgumentParser(prog="lightning", add_help=False, allow_abbrev=False)
        add_import_option(early_parser)
        early_parser.add_argument("--ckpt_path")
        early_parser.add_argument("--finetune")
        known, rest = early_parser.parse_known_args(args if isinstance(args, list) else sys.argv[1:])
        import_modules(known.modules)
        # The model to start from goes right after the subcommand, so that configs and flags override it.
        # As the parser's default, its arguments would carry over to whichever class replaced it.
        model = get_class_path(RelationModel)
        self._read_checkpoint = cache(load_unbuilt_model)
        if stored := known.ckpt_path or known.finetune:
            # Serialised again from the resolved classes: the parser would import whatever the file names.
            model = json.dumps(to_config(self._read_checkpoint(stored)[0]))
        rest += [f"--{name}={path}" for name in ("ckpt_path", "finetune") if (path := getattr(known, name))]
        if command := next((arg for arg in rest if arg in self.subcommands()), None):
            rest.insert(rest.index(command) + 1, f"--model={model}")
        self.config = parser.parse_args(resolve_config_names(rest))

    def _parse_ckpt_path(self) -> None:
        """Lightning would import the classes that the checkpoint names. ``parse_arguments`` does not."""

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        if path := self._get(self.config, "ckpt_path") or self._get(self.config, "finetune"):
            stored_model, contents = self._read_checkpoint(str(path))
            check_dataset_is_named(self.datamodule, contents, str(path))
            check_detector_is_unchanged(self.model, stored_model, contents)
            if self.subcommand == "fit":  # layers are built before a resumed run's checkpoint is checked
                (stored_model if self._get(self.config, "ckpt_path") else self.model).restore(contents)
            self._read_checkpoint.cache_clear()
        config = self._get(self.config_init, "trainer")
        # The first logger's directory is the run's.
        user_loggers = [] if config.logger in (None, True, False) else config.logger
        loggers = [
            RunLogger(config.default_root_dir or ".", name=""),
            *(user_loggers if isinstance(user_loggers, list) else [user_loggers]),
        ]
        callbacks = self._create_callbacks(config)
        if self._get(self.config, "wandb"):
            if not any(isinstance(logger, WandbLogger) for logger in loggers):
                project = os.environ.get("WANDB_PROJECT", "vrdgraph")
                loggers.append(WandbLogger(project=project, save_dir=config.default_root_dir or "."))
            callbacks.append(LogToWandb())
        self.trainer_defaults["callbacks"] = callbacks  # LightningCLI adds them to the user's
        if self.subcommand != "fit":
            kwargs["enable_checkpointing"] = False
        return super().instantiate_trainer(**{"logger": loggers, **kwargs})

    def _create_callbacks(self, config: Any) -> list[Callback]:
        if config.fast_dev_run:
            return []
        if self.subcommand == "predict":
            return [SavePredictions()]
        if self.subcommand != "fit" or config.enable_checkpointing is False:
            return [SaveResults()]
        has_validation = config.limit_val_batches != 0 and bool(self.datamodule.scenes("val"))
        monitor = self._get(self.config, "monitor") or self.model.monitor
        is_loss = monitor.startswith("train/") or "loss" in monitor.lower()
        mode = self._get(self.config, "monitor_mode") or ("min" if is_loss else "max")
        best = BestCheckpoint(monitor if has_validation or monitor.startswith("train/") else None, mode)
        # Its own callback, because save_last writes only when the best improves.
        every_epoch = True if (config.check_val_every_n_epoch or 1) > 1 else None  # else at each validation
        last = ModelCheckpoint(
            filename="last", enable_version_counter=False, save_on_train_epoch_end=every_epoch
        )
        return [best, last, SaveResults()]

    def _prepare_subcommand_kwargs(self, subcommand: str) -> dict[str, Any]:
        kwargs = super()._prepare_subcommand_kwargs(subcommand) | {"weights_only": True}
        if subcommand != "fit" and not kwargs["ckpt_path"]:
            raise InputError(f"{subcommand} needs a trained model. Add --ckpt_path with a run's best.ckpt.")
        if subcommand in ("validate", "test"):
            kwargs["verbose"] = False  # the model prints a shorter table
        return kwargs

    def before_fit(self) -> None:
        if self._should_test_after_fit and self.trainer.is_global_zero:  # stop before training, not after
            if self._get(self.config, "finetune"):
                self.datamodule.check_held_out("test", self.model)
            if self.model.needs_pixels:
                self.datamodule.image_files("test")

    @property
    def _should_test_after_fit(self) -> bool:
        has_test = "test" in self.datamodule.reader.splits
        return self._get(self.config, "test_after_fit") and has_test and bool(self.datamodule.scenes("test"))

    def after_fit(self) -> None:
        if self.trainer.received_sigterm:  # after Lightning's last check; the test would reset the flag
            raise SystemExit(128 + signal.SIGTERM)
        checkpoint_callbacks = self.trainer.checkpoint_callbacks
        best = next(
            (
                callback.best_model_path
                for callback in checkpoint_callbacks
                if isinstance(callback, BestCheckpoint)
            ),
            "",
        )
        if self._should_test_after_fit:
            self.trainer.test(
                self.model, self.datamodule, ckpt_path=best or None, verbose=False, weights_only=True
            )
        if best:
            rank_zero_info(f"Best checkpoint: {best}")
