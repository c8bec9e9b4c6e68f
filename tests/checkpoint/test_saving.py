import functools
import http.server
import threading
from pathlib import Path

import pytest
import torch
from pytorch_lightning import Callback
from pytorch_lightning.callbacks import ModelCheckpoint

from tests.helpers import fit, make_trainer
from tests.models.test_invariance import MODELS, assert_same_weights, train_model
from vrdgraph import InputError, RelationModel, SceneDataModule
from vrdgraph.parts import RelatednessLoss


class StopTraining(Exception):
    pass


class StopAtEpoch(Callback):
    def __init__(self, epoch):
        self.epoch = epoch

    def on_train_batch_end(self, trainer, *_):
        if trainer.current_epoch == self.epoch:
            raise StopTraining


class NonFiniteLoss(RelatednessLoss):
    """In the last step of the second epoch, the loss or only its gradient is not finite."""

    def __init__(self, quantity):
        super().__init__()
        self.quantity, self.steps = quantity, 0

    def forward(self, output, targets):
        self.steps += 1
        zero = output.logits.sum() * 0
        extra_terms = {"non_finite": zero.sqrt() if self.quantity == "gradient" else zero.log()}
        return super().forward(output, targets) | (extra_terms if self.steps == 4 else {})


def get_checkpoint_options(directory, *callbacks):
    last = ModelCheckpoint(directory, "last", enable_version_counter=False)
    return {"enable_checkpointing": True, "callbacks": [last, *callbacks]}


@pytest.mark.filterwarnings("ignore:Be aware")
@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("name", MODELS)
def test_a_resumed_run_reaches_the_weights_of_an_uninterrupted_one(shapes, tmp_path, name, workers):
    data = functools.partial(SceneDataModule, shapes, batch_size=8, num_workers=workers)
    uninterrupted = train_model(name, data(), max_epochs=3)
    with pytest.raises(StopTraining):
        train_model(name, data(), max_epochs=3, **get_checkpoint_options(tmp_path, StopAtEpoch(epoch=1)))
    torch.manual_seed(99)
    make_trainer(max_epochs=3).fit(resumed := MODELS[name](), data(), ckpt_path=tmp_path / "last.ckpt")
    assert_same_weights(resumed, uninterrupted)


@pytest.mark.parametrize(
    ("quantity", "message"), [("loss", "-inf on 'images/train_"), ("gradient", "not finite")]
)
def test_numbers_that_are_not_finite_leave_the_last_good_checkpoint(shapes, tmp_path, quantity, message):
    with pytest.raises(InputError, match=message):
        fit(
            RelationModel(losses=[NonFiniteLoss(quantity)]),
            SceneDataModule(shapes),
            max_epochs=3,
            limit_val_batches=0,
            **get_checkpoint_options(tmp_path),
        )
    contents = torch.load(tmp_path / "last.ckpt")
    assert contents["epoch"] == 0
    assert all(x.isfinite().all() for x in contents["state_dict"].values())


def test_a_write_that_fails_halfway_leaves_the_old_checkpoint(shapes, tmp_path, monkeypatch):
    def write_partially(_, file):
        file.write(b"half")
        raise OSError("No space left on device")

    fitted = fit(RelationModel(), SceneDataModule(shapes))
    fitted.save_checkpoint(path := tmp_path / "a.ckpt")
    before = path.read_bytes()
    monkeypatch.setattr(torch, "save", write_partially)
    with pytest.raises(OSError, match="No space"):
        fitted.save_checkpoint(path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


class PicklePayload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_url_loads_like_a_file_and_runs_nothing(checkpoint, shapes, tmp_path):
    contents = torch.load(checkpoint)
    torch.save(contents, tmp_path / "good.ckpt")
    torch.save(contents | {"extra": PicklePayload(tmp_path / "executed")}, tmp_path / "bad.ckpt")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}"
            model = RelationModel.load_from_checkpoint(f"{url}/good.ckpt")
            assert_same_weights(model, RelationModel.load_from_checkpoint(checkpoint))
            with pytest.raises(InputError, match="could not be fetched"):
                RelationModel.load_from_checkpoint(f"{url}/absent.ckpt")
            with pytest.raises(InputError, match="could run code"):
                RelationModel.load_from_checkpoint(f"{url}/bad.ckpt")
            with pytest.raises(InputError, match="could run code"):
                make_trainer().test(model, SceneDataModule(shapes), ckpt_path=f"{url}/bad.ckpt")
        finally:
            server.shutdown()
    assert not (tmp_path / "executed").exists()
