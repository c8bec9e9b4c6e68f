"""The ``lightning`` command, which Lightning itself no longer installs."""

import logging
import sys

from vrdgraph.cli.common import handle_errors
from vrdgraph.errors import InputError

HELP = """usage: lightning {fit,validate,test,predict} ...

Train and score scene graph models. `lightning fit --help` lists a command's settings.

  fit       train a model, and test its best checkpoint
  validate  score a checkpoint on the validation split
  test      score a checkpoint on the test split
  predict   write a checkpoint's predictions for the test split

example: lightning fit --config layout --data.root DIR"""


def main(args: list[str] | None = None) -> None:
    """Run the command.

    Args:
        args: Its arguments; by default the process's.
    """
    if (sys.argv[1:] if args is None else args) in ([], ["-h"], ["--help"]):  # without importing torch
        return print(HELP)
    with handle_errors():
        # Imported here, because the libraries warn on import.
        from pytorch_lightning.utilities.exceptions import MisconfigurationException

        from vrdgraph.cli.experiment import ExperimentCLI
        from vrdgraph.utils.distributed import destroy_process_group

        logging.getLogger("pytorch_lightning.utilities.rank_zero").addFilter(_is_not_cloud_tip)
        try:
            ExperimentCLI(args)
        except MisconfigurationException as error:
            raise InputError(str(error)) from None
        except ValueError as error:
            # The parser wraps what a constructor raises, once for each level of the config.
            cause: BaseException | None = error
            while cause is not None and not isinstance(cause, InputError):
                cause = cause.__cause__
            if cause is None:
                raise
            raise cause from None
        destroy_process_group()


def _is_not_cloud_tip(record: logging.LogRecord) -> bool:
    return "Tip: For seamless cloud" not in record.getMessage()
