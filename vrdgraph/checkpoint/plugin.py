"""The plugin through which a trainer writes and reads checkpoints."""

from pathlib import Path
from typing import Any

import torch
from pytorch_lightning.plugins import TorchCheckpointIO

from vrdgraph.checkpoint.loading import is_url, load_checkpoint
from vrdgraph.utils.files import write_atomically


class SafeCheckpointIO(TorchCheckpointIO):
    """Writes atomically, and loads with ``load_checkpoint``.

    Lightning's own plugin unpickles URLs, and writes in place if the temporary directory is on another disk.
    """

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None
    ) -> None:
        if is_url(path):
            return super().save_checkpoint(checkpoint, path, storage_options)
        with write_atomically(Path(path)) as temporary_path, temporary_path.open("wb") as file:
            try:
                torch.save(checkpoint, file)
            except RuntimeError as error:  # after a failed write, closing the archive fails too
                if isinstance(error.__context__, OSError):
                    raise error.__context__ from None
                raise

    def load_checkpoint(
        self, path: str | Path, map_location: Any = None, weights_only: bool | None = None
    ) -> dict[str, Any]:
        return load_checkpoint(path, weights_only=weights_only is not False)
