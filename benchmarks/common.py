"""Running `lightning` commands over several seeds, and printing their metrics as Markdown."""

import argparse
import contextlib
import hashlib
import io
import logging
import statistics
import time
from pathlib import Path

from vrdgraph.cli.common import handle_errors

CONFIGS = Path(__file__).parent.parent / "examples" / "configs"
NO_OUTPUT_FLAGS = ["--trainer.enable_progress_bar=false", "--trainer.enable_model_summary=false"]

_trained_directories = set()  # a study may score one run under several flags


def parse_arguments(description, studies):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("study", choices=studies)
    parser.add_argument(
        "--data", type=Path, default=Path("../shared/data"), help="has vrd/, vg_sample/, robot/, vectors/"
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"), help="where the runs go")
    parser.add_argument(
        "--reuse", action="store_true", help="keep finished runs of the same config and flags"
    )
    parser.add_argument("--precision", default="32", help="bf16-mixed is faster where the hardware has it")
    parser.add_argument(
        "--detector", type=Path, help="a robot detector's checkpoint, in place of training one"
    )
    return parser.parse_args()


def get_word2vec_path(options):
    return options.data / "vectors" / "word2vec.news.300d.labels.bin"


def get_flags(options, config, dataset):
    flags = [f"--config={CONFIGS / config}", f"--data.root={options.data / dataset}"]
    return flags if dataset == "robot" else [*flags, f"--data.word_vectors={get_word2vec_path(options)}"]


def get_vrd_flags(options):
    return get_flags(options, "vrd/cddn_semantic.yaml", "vrd")


def get_robot_flags(options, config="cddn"):
    return get_flags(options, f"robot/{config}.yaml", "robot")


def get_vg_sample_flags(options):
    return get_flags(options, "vg150/kvcd_layout.yaml", "vg_sample")


def run_lightning(options, *args, directory="scored"):
    """Run one command. Returns its tables and its run directory."""
    with handle_errors(), contextlib.redirect_stdout(io.StringIO()):
        from vrdgraph.cli.experiment import ExperimentCLI

        logging.disable(logging.INFO)
        trainer = [
            f"--trainer.default_root_dir={options.out / directory}",
            f"--trainer.precision={options.precision}",
        ]
        cli = ExperimentCLI([*args, *NO_OUTPUT_FLAGS, *trainer])
    return cli.model.results, Path(cli.trainer.log_dir)


def train_seeds(options, *args, seeds=None, which="best"):
    """Each seed's checkpoint. Test data is not scored."""
    checkpoints = []
    for seed in seeds or options.seeds:
        flags = [*args, f"--seed_everything={seed}", "--test_after_fit=false"]
        config = Path(args[0].removeprefix("--config=")).read_text()
        directory = hashlib.sha256(repr([config, options.precision, *flags]).encode()).hexdigest()[:12]
        finished = options.out / directory / "finished"
        if directory not in _trained_directories and not (options.reuse and finished.exists()):
            _trained_directories.add(directory)
            start = time.perf_counter()
            finished.write_text(run_lightning(options, "fit", *flags, directory=directory)[1].name)
            print(f"{time.perf_counter() - start:.0f} s: fit {' '.join(flags)}", flush=True)
        checkpoints.append(finished.with_name(finished.read_text()) / "checkpoints" / f"{which}.ckpt")
    return checkpoints


def get_robot_detector(options):
    """The one checkpoint on whose detections all models are compared."""
    return options.detector or train_seeds(options, *get_robot_flags(options, "detector"), seeds=[0])[0]


def evaluate_checkpoints(options, command, checkpoints, *args):
    """For each table of ``validate`` or ``test``, each checkpoint's result."""
    runs = [run_lightning(options, command, *args, f"--ckpt_path={path}")[0] for path in checkpoints]
    return list(zip(*runs, strict=True))


def print_header(title, keys):
    rule = "---|" * len(title.split("|")) + "--:|" * len(keys)
    print(f"\n| {title} | {' | '.join(keys)} |\n|{rule}", flush=True)


def print_row(name, runs, keys):
    """The mean and standard deviation over the runs, in percent."""
    cells = []
    for key in keys:
        values = [100 * metrics[key] for metrics in runs]
        spread = f" ± {statistics.stdev(values):.2f}" if len(values) > 1 else ""
        cells.append(f"{statistics.mean(values):.2f}{spread}")
    print(f"| {name} | {' | '.join(cells)} |", flush=True)
