"""``vrdgraph export``."""

from pathlib import Path

from vrdgraph.cli.outputs import check_output
from vrdgraph.models import RelationModel
from vrdgraph.models.export import export_onnx, is_exported_model


def run_command(checkpoint: str, out: Path, overwrite: bool) -> None:
    """Write a trained model as ONNX.

    Args:
        checkpoint: A file or a URL.
        out: The output file.
        overwrite: Replace any kind of file.
    """
    check_output(out, [Path(checkpoint).expanduser()], overwrite, "an exported model", is_exported_model)
    export_onnx(RelationModel.load_from_checkpoint(checkpoint), out)
    print(f"{out}: {out.stat().st_size / 1e6:.1f} MB")
