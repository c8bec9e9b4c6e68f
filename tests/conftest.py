import os
from pathlib import Path

import pytest
import torch

from tests.helpers import SMALL_DETECTOR, TINY, fit
from vrdgraph import CDDN, DetectionModel, RelationModel, SceneDataModule
from vrdgraph.data import write_shapes


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def shared():
    """The directory of real data, a sibling of the checkout."""
    directory = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not directory.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"the real data is not at {directory}")
    return directory


@pytest.fixture(
    params=[
        "cpu",
        pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
    ]
)
def device(request):
    return request.param


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    return write_shapes(tmp_path_factory.mktemp("shapes"), train=24, val=5, test=7)


@pytest.fixture(scope="session")
def checkpoint(shapes, tmp_path_factory):
    """A full CDDN, with pixels, after one short epoch."""
    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("model") / "cddn.ckpt"
    fit(CDDN(**TINY), SceneDataModule(shapes, batch_size=4)).save_checkpoint(path)
    return path


@pytest.fixture(scope="session")
def layout_checkpoint(shapes, tmp_path_factory):
    """The recommended model without pixels, after one short epoch."""
    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("layout") / "layout.ckpt"
    fit(RelationModel(), SceneDataModule(shapes)).save_checkpoint(path)
    return path


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def detector(shapes, tmp_path_factory):
    """The checkpoint of a small Faster R-CNN trained for 12 epochs on Shapes."""
    torch.manual_seed(0)
    path, data = tmp_path_factory.mktemp("detector") / "detector.ckpt", SceneDataModule(shapes, batch_size=2)
    fit(DetectionModel(**SMALL_DETECTOR), data, max_epochs=12, limit_val_batches=0).save_checkpoint(path)
    return path
