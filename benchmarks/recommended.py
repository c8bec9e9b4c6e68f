"""The test metrics of layout.yaml and default.yaml in docs/results.md."""

import torch
from accuracy import ROBOT_KEYS, VRD_KEYS
from common import (
    CONFIGS,
    evaluate_checkpoints,
    get_flags,
    get_robot_detector,
    parse_arguments,
    print_header,
    print_row,
    train_seeds,
)

from vrdgraph import RelationModel, read_scenes, write_scenes
from vrdgraph.inference.prediction import predict_scenes

BALANCED = 0.6  # the best F@100 on vg_sample's validation images; see ablation.py
VG_KEYS = ["R@20", "R@100", "mR@100", "zR@100", "F@100"]
NO_SUPPRESSION = "--model.head.weight=1"


def evaluate_on_test(options, flags, *at_test):
    """Each seed's first table."""
    return evaluate_checkpoints(options, "test", train_seeds(options, *flags), *flags[1:], *at_test)[0]


def print_table(title, keys, rows):
    print_header(title, keys)
    for name, results in rows.items():
        print_row(name, [result.model for result in results], keys)


def evaluate_layout(options):
    vrd, vg, robots = (get_flags(options, "layout.yaml", name) for name in ("vrd", "vg_sample", "robot"))
    rows = {"Predicates": evaluate_on_test(options, vrd)}
    for name in ("dsr", "x101"):
        found = f"--data.detections={options.data / 'vrd' / f'detections_{name}.jsonl'}"
        rows[f"Relationships, `detections_{name}`"] = evaluate_on_test(
            options, vrd, "--data.task=sgdet", found
        )
    print_table("VRD", VRD_KEYS, rows)
    rows = {
        "`vg_sample`": evaluate_on_test(options, vg),
        f"`vg_sample`, balance {BALANCED}": evaluate_on_test(options, vg, f"--model.balance={BALANCED}"),
        "`vg_sample`, no duplicate suppression": evaluate_on_test(options, vg, NO_SUPPRESSION),
    }
    print_table("PredCls", VG_KEYS, rows)
    print_table("Robot PredCls", ROBOT_KEYS, {"`layout.yaml`": evaluate_on_test(options, robots)})


def evaluate_pixels(options):
    configs = ("layout.yaml", "default.yaml")
    robots = {f"`{name}`": get_flags(options, name, "robot") for name in configs}
    print_table(
        "Robot PredCls", ROBOT_KEYS, {name: evaluate_on_test(options, x) for name, x in robots.items()}
    )
    shapes = {f"`{name}`": evaluate_on_test(options, [f"--config={CONFIGS / name}"]) for name in configs}
    print_table("Shapes PredCls", ROBOT_KEYS, shapes)

    found = [
        "--data.task=sgdet",
        f"--data.detections={write_robot_detections(options, robots['`layout.yaml`'])}",
    ]
    rows = {name: evaluate_on_test(options, flags, *found) for name, flags in robots.items()}
    print_table("Robot SGDet", ROBOT_KEYS, rows)
    print_row("Frequency prior", [rows["`layout.yaml`"][0].prior], ROBOT_KEYS)


def write_robot_detections(options, flags):
    """Those on which accuracy.py scores CDDN and KVCD. The prior's row shows that they are the same."""
    detector = get_robot_detector(options)
    model = RelationModel.load_from_checkpoint(
        train_seeds(options, *flags)[0]
    )  # any model accepts an external detector
    scenes = read_scenes(options.data / "robot" / "test.jsonl")
    images, path = [options.data / "robot" / x.image for x in scenes], options.out / "robot_detections.jsonl"
    with torch.autocast("cpu", enabled=options.precision == "bf16-mixed"):
        write_scenes(predict_scenes(model, scenes, images, task="sgdet", detector=detector), path)
    return path


if __name__ == "__main__":
    studies = {"layout": evaluate_layout, "pixels": evaluate_pixels}
    options = parse_arguments(__doc__, studies)
    studies[options.study](options)
