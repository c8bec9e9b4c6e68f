"""The settings that the papers leave open, compared on validation data. Test data is not scored."""

from itertools import product

from common import (
    evaluate_checkpoints,
    get_robot_flags,
    get_vg_sample_flags,
    get_vrd_flags,
    parse_arguments,
    print_header,
    print_row,
    train_seeds,
)

VRD_KEYS = ["ngR@50", "ngR@100", "ngzR@50", "R@50"]
ROBOT_KEYS = ["R@50", "R@100", "mR@100"]
VG_KEYS = ["R@100", "mR@100", "zR@100", "F@100"]


def train_last_checkpoints(options, *args):
    """Each seed's last checkpoint, which unlike the best was not picked on the validation images."""
    return train_seeds(options, *args, which="last")


def validate_checkpoints(options, checkpoints, *args):
    return [result.model for result in evaluate_checkpoints(options, "validate", checkpoints, *args)[0]]


def compare_on_vrd(options):
    setup = [*get_vrd_flags(options), "--data.val_images=800"]
    trained = {
        hops: train_last_checkpoints(options, *setup, f"--model.semantic_hops={hops}")
        for hops in (0, 1, 2, 4, 6, 8)
    }
    print_header("Semantic hops", VRD_KEYS)
    for hops, checkpoints in trained.items():
        print_row(hops, validate_checkpoints(options, checkpoints, *setup), VRD_KEYS)

    print_header("Prior weight, smoothing", VRD_KEYS)
    for weight, smoothing in [(0, 10), *product([0.1, 0.3, 1], [1, 10])]:
        flags = [f"--model.prior_weight={weight}", f"--model.prior_smoothing={smoothing}"]
        print_row(
            f"{weight}, {smoothing}", validate_checkpoints(options, trained[2], *setup, *flags), VRD_KEYS
        )


def compare_on_robot(options):
    setup = [*get_robot_flags(options), "--model.semantic_hops=2"]
    trained = [train_last_checkpoints(options, *setup, f"--model.scene_hops={hops}") for hops in range(4)]
    print_header("Scene hops", ROBOT_KEYS)
    for hops, checkpoints in enumerate(trained):
        print_row(hops, validate_checkpoints(options, checkpoints, *get_robot_flags(options)), ROBOT_KEYS)


def compare_kvcd_options(options):
    setup = get_vg_sample_flags(options)
    trained = {
        "product": train_last_checkpoints(options, *setup, "--model.dependency=ctx"),
        "sum": train_last_checkpoints(options, *setup, "--model.fusion=sum"),
        "product, no context loss": train_last_checkpoints(options, *setup, "--model.dependency=none"),
    }
    both = "objects,labels"
    rows = [
        *(
            ("product", both, strength, kept)
            for strength in (0, 0.25, 0.5, 1)
            for kept in (False, True)[: 1 + bool(strength)]
        ),
        *(("product", averaged, 1, False) for averaged in ("labels", "objects", "pairs", f"{both},pairs")),
        *((model, both, strength, False) for model in list(trained)[1:] for strength in (0, 1)),
    ]
    print_header("Fusion | Averaged | Strength | Keeps relatedness", VG_KEYS)
    for model, averaged, strength, kept in rows:
        flags = [
            f"--model.averaged=[{averaged}]",
            f"--model.strength={strength}",
            f"--model.keep_relatedness={kept}",
        ]
        name = f"{model} | {averaged.replace(',', ', ')} | {strength} | {'yes' if kept else 'no'}"
        print_row(name, validate_checkpoints(options, trained[model], *setup, *flags), VG_KEYS)


def evaluate_kvcd_sgd(options):
    paper = [
        "--model.optimizer=sgd",
        "--model.lr=null",
        "--model.strength=1",
        "--model.keep_relatedness=false",
    ]
    setup = [
        *get_vg_sample_flags(options),
        *paper,
        "--trainer.max_epochs=-1",
        "--trainer.gradient_clip_val=5",
    ]
    rows = {"Ctx": setup, "B+W": [*setup, "--model.dependency=none"]}
    trained = {
        name: train_last_checkpoints(options, *flags, "--trainer.limit_val_batches=0")
        for name, flags in rows.items()
    }
    print_header("Table 1's SGD", VG_KEYS)
    for name in reversed(rows):
        print_row(name, validate_checkpoints(options, trained[name], *rows[name]), VG_KEYS)


if __name__ == "__main__":
    studies = {
        "vrd": compare_on_vrd,
        "robot": compare_on_robot,
        "kvcd": compare_kvcd_options,
        "sgd": evaluate_kvcd_sgd,
    }
    options = parse_arguments(__doc__, studies)
    studies[options.study](options)
