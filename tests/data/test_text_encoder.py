import json

import pytest
import torch
import transformers

from tests.helpers import fit
from vrdgraph import RelationModel, SceneDataModule
from vrdgraph.data.dataset import SceneDataset
from vrdgraph.structures.scene import Scene

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "circle", "square", "star", "triangle", "moon"]


def write_encoder(directory, pooling):
    """Save a small random BERT, and return its ``[3, 8]`` token outputs for each word."""
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    network = transformers.BertModel(transformers.BertConfig(vocab_size=len(WORDS), **sizes)).eval()
    network.save_pretrained(directory)
    (directory / "vocab.txt").write_text("\n".join(WORDS))
    if pooling is not None:
        modules = [{"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"}]
        (directory / "modules.json").write_text(json.dumps(modules))
        (directory / "1_Pooling").mkdir()
        (directory / "1_Pooling" / "config.json").write_text(json.dumps(pooling))
    with torch.no_grad():
        return {word: network(torch.tensor([[2, i, 3]])).last_hidden_state[0] for i, word in enumerate(WORDS)}


@pytest.mark.parametrize(
    ("pooling", "weights"),
    [
        (None, [1 / 3] * 3),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, [1, 0, 0]),
        ({"pooling_mode_mean_sqrt_len_tokens": True}, [3**-0.5] * 3),
        ({"pooling_mode_weightedmean_tokens": True}, [1 / 6, 2 / 6, 3 / 6]),
        ({"pooling_mode": "lasttoken"}, [0, 0, 1]),
    ],
)
def test_known_and_new_labels_are_pooled_as_the_encoder_specifies(shapes, tmp_path, pooling, weights):
    outputs, weights = write_encoder(tmp_path, pooling), torch.tensor(weights).float()
    fit(RelationModel(), SceneDataModule(shapes, word_vectors=tmp_path)).save_checkpoint(tmp_path / "a.ckpt")
    vocabulary = RelationModel.load_from_checkpoint(tmp_path / "a.ckpt").vocabulary
    torch.testing.assert_close(torch.tensor(vocabulary.vectors[0]), weights @ outputs["circle"])
    with pytest.warns(UserWarning, match="names alone"):
        dataset = SceneDataset([Scene("x", [[0, 0, 5, 5]], ["moon"])], vocabulary)
    torch.testing.assert_close(dataset.new_vectors[0], weights @ outputs["moon"])
