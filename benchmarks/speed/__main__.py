"""Times each feature through each interface, beside its baseline. docs/speed.md has the method and results.

All input is generated. The fits, the commands and the GloVe file need the package's full install.
"""

import argparse
import importlib
import logging
import multiprocessing
import os
import subprocess
import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.append(str(Path(__file__).resolve().parents[2]))  # for tests.reference

STUDIES = {
    "heads": ("default", "cddn", "kvcd", "objects", "classes"),
    "layers": ("diffusion", "detector"),
    "scoring": ("recalls",),
    "training": ("fit", "cache", "step", "processes"),
    "reading": ("vg150", "glove"),
    "commands": ("start", "predict", "files"),
}
MODULES = {study: module for module, studies in STUDIES.items() for study in studies}


def run_study(study, options):
    import torch

    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.manual_seed(0)
    with TemporaryDirectory() as directory:
        getattr(importlib.import_module(MODULES[study]), f"benchmark_{study}")(
            Path(directory), options.device
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", metavar="STUDY", help=f"any of {', '.join(MODULES)}; or all")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", default="1")
    options = parser.parse_args()
    if unknown := set(options.studies) - set(MODULES):
        parser.error(f"there is no study {unknown.pop()}")
    os.environ.update(OMP_NUM_THREADS=options.threads, TQDM_DISABLE="1")
    if options.device == "cuda":  # asked in another process, because one that has used CUDA cannot fork
        name = "import torch; print(torch.cuda.get_device_name())"
        if subprocess.run([sys.executable, "-c", name], stderr=subprocess.DEVNULL).returncode:
            sys.exit(print("Skipped: there is no GPU."))

    print(
        "| Work | Time | Baseline | Its time | Speed-up | Extra MB |\n|---|--:|---|--:|--:|--:|", flush=True
    )
    failed = []
    for study in options.studies or MODULES:  # each in a new process, so that none inherits another's memory
        process = multiprocessing.get_context("fork").Process(target=run_study, args=(study, options))
        process.start()
        process.join()
        failed += [study] * bool(process.exitcode)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
