"""Opening large files."""

import json
import multiprocessing

import generated
import h5py
import torch
from measure import measure_calls, print_row

from vrdgraph import SceneDataModule
from vrdgraph.nn import semantic_graph

IMAGES = 108_073


def benchmark_vg150(directory, device):
    for count in (IMAGES // 10, 10 * IMAGES, IMAGES):
        root = generated.write_vg150(directory / str(count), count)

        def open_splits(root=root):
            data = SceneDataModule(root, batch_size=256, num_workers=2)
            semantic_graph(torch.tensor(data.vocabulary.triplets), len(data.vocabulary.objects))
            return data, [data.scenes(split) for split in ("train", "val", "test")]

        def read_raw(root=root):
            with h5py.File(root / "VG-SGG.h5") as file:
                return [x[:] for x in file.values()], [json.loads(x.read_text()) for x in root.glob("*.json")]

        cost, baseline_cost = measure_calls(open_splits, read_raw, seconds=5)
        print_row(f"Opening VG150's layout, {count:,} images", cost, "`h5py` and `json`", baseline_cost)

    loader = open_splits()[0].loader("train")
    batches = iter(loader)
    for _ in range(len(loader) - 1):
        next(batches)
    private_megabytes = [_read_private_megabytes(worker.pid) for worker in multiprocessing.active_children()]
    print(f"| A loader worker's own memory after an epoch of it | | | | | {max(private_megabytes):.0f} |")


def benchmark_glove(directory, device):
    from gensim.models import KeyedVectors

    from vrdgraph.data import load_word_vectors

    for words in (4000, 400_000):
        path, labels = (
            generated.write_glove(directory / "glove.txt", words),
            [f"word{i}" for i in range(0, words, words // 200)],
        )
        (cost,) = measure_calls(lambda path=path, labels=labels: load_word_vectors(path, labels))
        (baseline_cost,) = measure_calls(
            lambda path=path: KeyedVectors.load_word2vec_format(path, no_header=True), warm=False
        )
        print_row(
            f"200 labels from a GloVe file of {words:,} words", cost, "gensim, all of it", baseline_cost
        )


def _read_private_megabytes(pid):
    with open(f"/proc/{pid}/smaps_rollup") as file:  # noqa: PTH123
        return sum(int(line.split()[1]) for line in file if line.startswith("Private_Dirty")) / 1024
