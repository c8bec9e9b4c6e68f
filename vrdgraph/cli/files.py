"""The ``vrdgraph`` command's arguments. Each subcommand is imported when it runs, so help is instant."""

import argparse
import importlib
from pathlib import Path

from vrdgraph.cli.common import add_import_option, handle_errors, import_modules


def main(args: list[str] | None = None) -> None:
    """Run the command.

    Args:
        args: Its arguments; by default the process's.
    """
    options = vars(_create_parser().parse_args(args))
    with handle_errors():
        import_modules(options.pop("modules", []))
        importlib.import_module(f"vrdgraph.cli.{options.pop('command')}").run_command(**options)


def _create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="vrdgraph",
        description="Predict, score, check and convert scene graphs. To train, use `lightning fit`.",
    )
    commands = parser.add_subparsers(dest="command", required=True)

    predict = commands.add_parser("predict", help="find the relations in scenes with a trained model")
    predict.add_argument("checkpoint", metavar="CKPT")
    predict.add_argument(
        "inputs", type=Path, nargs="+", metavar="INPUT", help="a scene file, image or directory"
    )
    predict.add_argument("--out", type=Path, metavar="FILE", help="write a scene file instead of printing")
    predict.add_argument("--draw", type=Path, metavar="DIR", help="save a drawing of each scene here")
    predict.add_argument(
        "--top", type=int, default=100, metavar="N", help="triplets and pairs to keep an image (default: 100)"
    )
    predict.add_argument(
        "--pairs", choices=["all", "annotated"], default="all", help="which pairs to score (default: all)"
    )
    predict.add_argument(
        "--images", type=Path, metavar="DIR", help="the directory of a scene file's images, if not its own"
    )
    predict.add_argument(
        "--detector", metavar="NAME", help="find the objects in images with this Hugging Face model or .ckpt"
    )
    predict.add_argument(
        "--balance", type=float, metavar="X", help="from 0 to 1: how far to favour rare predicates"
    )
    _add_overwrite_option(predict, "let --out replace a file that is not a file of predictions")
    add_import_option(predict)

    evaluate = commands.add_parser("evaluate", help="score predictions against the truth")
    evaluate.add_argument("truth", type=Path, metavar="TRUTH", help="a scene file, or a dataset's test split")
    evaluate.add_argument("predictions", type=Path, metavar="PREDICTIONS", help="a scene file")
    evaluate.add_argument(
        "--protocol", choices=["vg", "vrd"], help="default: vrd on the VRD dataset, else vg"
    )
    evaluate.add_argument(
        "--pairs",
        choices=["all", "annotated"],
        help="the pairs of true boxes that were ranked, if not the protocol's (vg: all, vrd: annotated)",
    )
    evaluate.add_argument(
        "--match", choices=["triplet", "phrase"], default="triplet", help="default: triplet"
    )
    evaluate.add_argument(
        "--train", type=Path, metavar="FILE", help="a scene file or dataset; turns on zero-shot recall"
    )
    evaluate.add_argument(
        "--per-predicate", action="store_true", help="add a table of each predicate's recall"
    )
    evaluate.add_argument("--json", dest="as_json", action="store_true", help="print all fractions as JSON")
    add_import_option(evaluate)

    convert = commands.add_parser("convert", help="write a dataset as scene files")
    convert.add_argument("source", type=Path, metavar="SOURCE", help="a dataset directory")
    convert.add_argument("out_dir", type=Path, metavar="OUT_DIR")
    convert.add_argument("--val-images", type=int, metavar="N", help="move N training images to val.jsonl")
    for kind in ("objects", "predicates"):
        convert.add_argument(f"--top-{kind}", type=int, metavar="N", help=f"keep the N most frequent {kind}")
    _add_overwrite_option(convert, "replace the scene files of a dataset in OUT_DIR")
    add_import_option(convert)

    check = commands.add_parser("check", help="summarise a dataset and list its problems")
    check.add_argument("source", type=Path, metavar="SOURCE", help="a dataset directory or a scene file")
    check.add_argument(
        "--images", type=Path, metavar="DIR", help="the directory of the images, if not SOURCE"
    )
    add_import_option(check)

    export = commands.add_parser("export", help="write a trained model as ONNX")
    export.add_argument("checkpoint", metavar="CKPT")
    export.add_argument("out", type=Path, metavar="OUT.onnx")
    _add_overwrite_option(export, "replace a file that is not an exported model")
    add_import_option(export)
    return parser


def _add_overwrite_option(parser: argparse.ArgumentParser, description: str) -> None:
    parser.add_argument("--overwrite", action="store_true", help=description)
