import json

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from tests.helpers import capture_cli_error, fit
from vrdgraph import RelationModel, SceneDataModule
from vrdgraph.cli.files import main
from vrdgraph.nn.backbone import Backbone
from vrdgraph.parts import FrozenAppearance, Layout, WordVectors


@pytest.mark.filterwarnings("ignore:.*unknown objects")
@pytest.mark.parametrize("pixels", [False, True])
def test_onnxruntime_gives_the_same_scores_for_any_number_of_objects(shapes, tmp_path, monkeypatch, pixels):
    monkeypatch.setattr(Backbone, "load_pretrained", lambda self: None)
    appearance = [FrozenAppearance("test_resnet", stage=1, image_size=(48, 64))] * pixels
    model = RelationModel(features=[WordVectors(8), Layout(8, 8), *appearance], balance=0.3)
    fit(model, SceneDataModule(shapes), max_epochs=3).save_checkpoint(tmp_path / "a.ckpt")
    main(["export", str(tmp_path / "a.ckpt"), str(tmp_path / "a.onnx")])
    stored = (tmp_path / "a.onnx").read_bytes()
    assert b"site-packages" not in stored

    session = onnxruntime.InferenceSession(stored)
    names = {key: json.loads(x) for key, x in session.get_modelmeta().custom_metadata_map.items()}
    rng, image = np.random.default_rng(0), Image.open(shapes / "images" / "test_0000.png")
    for count in (0, 1, 2, 5, 23):
        corners = rng.uniform(0, 60, (count, 2))  # crowded, so that some pairs are repeats
        boxes = np.hstack([corners, corners + rng.uniform(60, 130, (count, 2))]).astype(np.float32)
        labels, scores = rng.integers(0, 5, count), rng.uniform(0.3, 1, count).astype(np.float32)
        inputs = {"boxes": boxes, "labels": labels, "scores": scores}
        if pixels:
            stretched = np.array(image.resize((64, 48), Image.Resampling.BILINEAR))
            inputs |= {"image": stretched, "size": np.float32(image.size)}
        pairs, probs = session.run(None, inputs)

        spelled = [[*names["objects"], "moon"][i] for i in labels]
        scene = model.predict(image, boxes, spelled, scores=scores, top=10**4)
        rows = {pair: i for i, pair in enumerate(zip(*pairs.tolist(), strict=True))}
        cells = (
            [rows[s, o] for s, o in scene.pairs.T],
            [names["predicates"].index(x) for x in scene.predicates],
        )
        assert probs.size == len(scene.predicates) == count * (count - 1) * 8
        if count > 1:
            np.testing.assert_allclose(probs[cells], scene.relation_scores, rtol=5e-3 if pixels else 1e-4)


def test_what_cannot_be_exported_is_refused(checkpoint, tmp_path, capsys):
    assert "'Appearance'" in capture_cli_error(main, ["export", checkpoint, tmp_path / "a.onnx"], capsys)
    assert "is also an input" in capture_cli_error(main, ["export", checkpoint, checkpoint], capsys)
    assert not list(tmp_path.iterdir())
