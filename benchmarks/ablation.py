"""Ablations of layout.yaml and default.yaml, on validation data. Test data is not scored."""

import json
from pathlib import Path
from statistics import mean

import baselines  # noqa: F401 (a checkpoint's parts must be imported before it loads)
import torch
import yaml
from common import (
    CONFIGS,
    evaluate_checkpoints,
    get_flags,
    get_word2vec_path,
    parse_arguments,
    print_header,
    print_row,
    train_seeds,
)
from simulated import DETECTORS, write_simulated

from vrdgraph import RelationModel, SceneDataModule, write_scenes

DOCS = Path(__file__).parent.parent / "docs"
VRD_VAL_IMAGES = 600  # the usual 200 are too few to tell variants apart


def make_part_config(name, **init_args):
    return {"class_path": name if "." in name else f"vrdgraph.parts.{name}", "init_args": init_args}


def make_model_flags(**parts):
    return [f"--model.{kind}={json.dumps(value)}" for kind, value in parts.items()]


DIFFUSION = make_part_config("baselines.LearnedDiffusion")
# Each has the flags for training, and more for scoring.
VARIANTS = {
    "`layout.yaml`": ([], []),
    "No reverses": (
        make_model_flags(
            head=make_part_config("WithoutRepeats", head=make_part_config("MLPHead", reverses=False))
        ),
        [],
    ),
    "No context": (make_model_flags(contexts=[]), []),
    "No context, no geometry": (
        make_model_flags(contexts=[], features=[make_part_config("WordVectors", out_channels=128)]),
        [],
    ),
    "No context, linear head": (
        make_model_flags(
            contexts=[], head=make_part_config("WithoutRepeats", head=make_part_config("LinearHead"))
        ),
        [],
    ),
    "Diffusion in place of attention": (make_model_flags(contexts=[DIFFUSION]), []),
    "Diffusion after attention": (
        make_model_flags(contexts=[make_part_config("NeighbourAttention"), DIFFUSION]),
        [],
    ),
    "No distractors": (make_model_flags(contexts=[make_part_config("NeighbourAttention", strangers=0)]), []),
    "Plain cross-entropy": (make_model_flags(losses=[make_part_config("CrossEntropyLoss")]), []),
    "Learned embeddings": (["--data.word_vectors=null"], []),
    **{f"`min_epoch` {x}": ([f"--data.min_epoch={x}"], []) for x in (0, 1000)},
    "Relatedness ignored": (
        [],
        make_model_flags(losses=[make_part_config("RelatednessLoss", relatedness=0)]),
    ),
    "Relatedness on named pairs too": (
        [],
        make_model_flags(losses=[make_part_config("baselines.UnconditionalRelatednessLoss")]),
    ),
    "No duplicate suppression": ([], ["--model.head.weight=1"]),
    **{
        f"{name.capitalize()} to the power {power}": (
            [],
            make_model_flags(
                head=make_part_config(
                    "baselines.ScoreExponents", head=make_part_config("MLPHead"), **{name: power}
                )
            ),
        )
        for name, power in (("confidence", 2), ("relatedness", 0.7))
    },
}
# Variants that cannot change a dataset's metrics.
SKIPPED_VARIANTS = {
    "vrd": ("`min",),
    "vg_sample": ("`min", "Relatedness on", "Confidence", "Relatedness to"),
    "robot": ("Learned emb", "Relatedness on", "Confidence", "Relatedness to"),
}


def get_layout_flags(options, dataset):
    held_out = [f"--data.val_images={VRD_VAL_IMAGES}"] if dataset == "vrd" else []
    if dataset == "robot":
        return [f"--config={CONFIGS / 'layout.yaml'}", f"--data.root={write_robot_fold(options)}"]
    return [*get_flags(options, "layout.yaml", dataset), *held_out]


def make_datamodule(options, dataset):
    if dataset == "vrd":
        return SceneDataModule(
            options.data / dataset, val_images=VRD_VAL_IMAGES, word_vectors=get_word2vec_path(options)
        )
    return SceneDataModule(write_robot_fold(options) if dataset == "robot" else options.data / dataset)


def validate_variant(options, dataset, trained=(), scored=()):
    flags = get_layout_flags(options, dataset)
    results = evaluate_checkpoints(
        options, "validate", train_seeds(options, *flags, *trained), *flags[1:], *scored
    )[0]
    return [result.model for result in results]


def ablate_parts(options):
    dataset, found = options.study, {}
    keys = ["ngR@50", "ngzR@50", "R@50"] if dataset == "vrd" else ["R@20", "R@100"]
    if dataset == "vrd":
        data = make_datamodule(options, dataset)
        found = {name: write_simulated(data, name, options.out / f"{name}.jsonl") for name in DETECTORS}
    print_header(dataset, [*keys, *found])
    for name, (trained, scored) in VARIANTS.items():
        if not name.startswith(SKIPPED_VARIANTS[dataset]):
            runs = validate_variant(options, dataset, trained, scored)
            for detector, path in found.items():
                flags = [*scored, "--data.task=sgdet", f"--data.detections={path}"]
                for metrics, detected in zip(
                    runs, validate_variant(options, dataset, trained, flags), strict=True
                ):
                    metrics[detector] = detected["ngR@50"]
            print_row(name, runs, [*keys, *found])


def ablate_appearance(options):
    *features, _ = yaml.safe_load((CONFIGS / "default.yaml").read_text())["model"]["init_args"]["features"]
    data, keys = f"--data.root={write_robot_fold(options)}", ["R@20", "R@100"]
    variants = {
        "`layout.yaml`": ("layout", []),
        "`default.yaml`": ("default", []),
        "No feature dropout": (
            "default",
            make_model_flags(features=[*features, make_part_config("FrozenAppearance", hidden=0)]),
        ),
    }
    print_header("robot", keys)
    for name, (config, flags) in variants.items():
        checkpoints = train_seeds(options, f"--config={CONFIGS / config}.yaml", data, *flags)
        print_row(
            name,
            [result.model for result in evaluate_checkpoints(options, "validate", checkpoints, data)[0]],
            keys,
        )


def write_robot_fold(options):
    """Of each run of 100 frames, the first 20 validate and those from 30 to 79 train.

    The dataset's own validation frames directly follow its training frames, and so reward memorisation.
    """
    data, directory = SceneDataModule(options.data / "robot"), options.out / "robot_fold"
    splits = {"train": [], "val": []}
    for scene in (*data.scenes("train"), *data.scenes("val")):
        frame = int(Path(scene.image).stem[-2:])
        if not 20 <= frame < 30:
            splits["val" if frame < 20 else "train"].append(scene)
        scene.image = str((options.data / "robot" / scene.image).resolve())
    for split, scenes in splits.items():
        write_scenes(scenes, directory / f"{split}.jsonl")
    return directory


def sweep_balance(options):
    from matplotlib.figure import Figure

    keys, settings = ["R@100", "mR@100", "F@100"], [x / 10 for x in range(11)]
    runs = {x: validate_variant(options, "vg_sample", scored=[f"--model.balance={x}"]) for x in settings}
    print_header("Balance", keys)
    for x, metrics in runs.items():
        print_row(x, metrics, keys)

    points = [[100 * mean(run[key] for run in metrics) for key in keys[:2]] for metrics in runs.values()]
    figure = Figure(figsize=(5, 3.4), layout="constrained")
    axes = figure.add_subplot(
        xlabel="R@100", ylabel="mR@100", title="Balance, on vg_sample's validation split"
    )
    axes.plot(*zip(*points, strict=True), marker="o")
    for x, point in zip(settings, points, strict=True):
        axes.annotate(f"{x:g}", point, xytext=(5, 4), textcoords="offset points", fontsize=8)
    axes.margins(0.08)
    axes.grid(alpha=0.3)
    figure.savefig(DOCS / "balance.png", dpi=110)


@torch.no_grad()
def measure_calibration(options):
    """How often the triplets in each range of scores are annotated, over all pairs and seeds."""
    edges = torch.tensor([0.001, 0.01, 0.1, 0.3, 0.5, 0.7])
    print_header("Mean score, and share annotated", [f"from {x:g}" for x in [0, *edges.tolist()]])
    rows = [(dataset, "`layout.yaml`") for dataset in SKIPPED_VARIANTS] + [
        ("vg_sample", "Plain cross-entropy")
    ]
    for dataset, name in rows:
        scores, truths = [], []
        for path in train_seeds(options, *get_layout_flags(options, dataset), *VARIANTS[name][0]):
            network = RelationModel.load_from_checkpoint(path)
            network.head.weight = 1  # duplicate suppression lowers scores by design
            for batch in make_datamodule(options, dataset).loader("val", network):
                batch.inputs.pairs = None
                output, truth = network(batch.inputs), batch.targets
                scores.append(network.scores(output).exp().flatten())
                truths.append(output.get_pair_targets(truth).flatten())
        scores, truths = torch.cat(scores), torch.cat(truths).float()
        bins = [torch.bucketize(scores, edges) == i for i in range(len(edges) + 1)]
        cells = [f"{scores[x].mean():.2g}, {truths[x].mean():.2g}" for x in bins]
        print(f"| `{dataset}`, {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    studies = {
        **dict.fromkeys(SKIPPED_VARIANTS, ablate_parts),
        "pixels": ablate_appearance,
        "balance": sweep_balance,
        "calibration": measure_calibration,
    }
    options = parse_arguments(__doc__, studies)
    studies[options.study](options)
