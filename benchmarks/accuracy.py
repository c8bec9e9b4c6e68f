"""The test metrics in docs/results.md."""

from common import (
    evaluate_checkpoints,
    get_robot_detector,
    get_robot_flags,
    get_vg_sample_flags,
    get_vrd_flags,
    parse_arguments,
    print_header,
    print_row,
    train_seeds,
)
from noisy_labels import write_noisy_labels

VRD_KEYS = ["ngR@50", "ngR@100", "ngzR@50", "ngzR@100", "R@50"]
ROBOT_KEYS = ["R@20", "R@50", "R@100", "mR@100", "ngR@100"]
VG_KEYS = ["R@100", "mR@100", "zR@100", "F@100"]
BASELINES = {"B": ["--model.dependency=none", "--model.knowledge=false"], "B+W": ["--model.dependency=none"]}


def compare_variants(options, variants, keys):
    """Print each of a test's tables. A variant has flags for training, and more for testing."""
    tables = {
        name: evaluate_checkpoints(options, "test", train_seeds(options, *flags), *flags, *at_test)
        for name, (flags, at_test) in variants.items()
    }
    for i, (first, *_) in enumerate(next(iter(tables.values()))):
        columns = [*keys, "Labels"] if first.label_accuracy else keys
        print_header(f"{first.task}, {first.match} match", columns)
        print_row(
            "Frequency prior", [first.prior | {"Labels": first.label_accuracy.get("detector")}], columns
        )
        for name, results in tables.items():
            print_row(
                name, [x.model | {"Labels": x.label_accuracy.get("model")} for x in results[i]], columns
            )


def evaluate_vrd(options):
    setup = [*get_vrd_flags(options), f"--data.detections={options.data / 'vrd' / 'detections_dsr.jsonl'}"]
    variants = {
        "Word vectors": ([*setup, "--model.semantic_hops=0"], []),
        "With semantic diffusion": (setup, []),
        "The same, prior weight 1": ([*setup, "--model.prior_weight=1"], []),
    }
    compare_variants(options, variants, VRD_KEYS)


def evaluate_robot(options):
    variants = {
        "Without pixels": ["--model.backbone=null"],
        "Without diffusion": ["--model.semantic_hops=0", "--model.scene_hops=0"],
        "Full CDDN": [],
    }
    compare_variants(
        options,
        {name: ([*get_robot_flags(options), *flags], []) for name, flags in variants.items()},
        ROBOT_KEYS,
    )


def evaluate_kvcd_ablations(options):
    setup = get_vg_sample_flags(options)
    variants = {name: ([*setup, *flags], []) for name, flags in BASELINES.items()}
    variants["B+W with the frequency prior"] = (variants["B+W"][0], ["--model.prior_weight=1"])
    literal = ["--model.strength=1", "--model.keep_relatedness=false"]
    for reading, flags in (("literal", literal), ("as shipped", [])):
        for name in ("Vis", "Ctx", "Vis+Ctx"):
            variants[f"{name}, {reading}"] = ([*setup, f"--model.dependency={name.lower()}"], flags)
    compare_variants(options, variants, VG_KEYS)


def evaluate_noisy_labels(options):
    detections = write_noisy_labels(options.data / "vg_sample", options.out / "noisy_labels.jsonl")
    setup = [*get_vg_sample_flags(options), "--data.task=sgcls", f"--data.detections={detections}"]
    variants = {name: ([*setup, *flags], []) for name, flags in BASELINES.items()}
    variants["B+W, GRU untrained"] = ([*variants["B+W"][0], "--model.loss_weights=[1,1,0,1]"], [])
    compare_variants(options, variants, VG_KEYS)


def evaluate_robot_detections(options):
    detector = get_robot_detector(options)
    ((result,),) = evaluate_checkpoints(options, "test", [detector], *get_robot_flags(options, "detector"))
    print_header("Detector", list(result.model))
    print_row("Faster R-CNN", [result.model], list(result.model))
    for task in ("sgcls", "sgdet"):
        flags = [f"--model.detector.checkpoint={detector}", f"--data.task={task}"]
        configs = {"CDDN": "cddn_detector", "KVCD": "kvcd"}
        compare_variants(
            options,
            {name: ([*get_robot_flags(options, x), *flags], []) for name, x in configs.items()},
            ROBOT_KEYS,
        )


if __name__ == "__main__":
    studies = {
        "vrd": evaluate_vrd,
        "robot": evaluate_robot,
        "kvcd": evaluate_kvcd_ablations,
        "labels": evaluate_noisy_labels,
        "detections": evaluate_robot_detections,
    }
    options = parse_arguments(__doc__, studies)
    studies[options.study](options)
