"""Each context with each head and each loss."""

from itertools import product

import pytest
import torch
import yaml

from tests.helpers import capture_cli_error, fit
from vrdgraph import InputError, RelationModel, SceneDataModule, parts
from vrdgraph.checkpoint.serialization import from_config
from vrdgraph.cli.lightning import main


def make_part_config(name, **init_args):
    return {"class_path": f"vrdgraph.parts.{name}", "init_args": init_args}


CONTEXTS = {
    "SemanticDiffusion": {"hops": 1, "out_channels": 4},
    "SceneDiffusion": {"source": "layout", "out_channels": 4},
    "KnowledgeContext": {"hidden_channels": 4},
    "NeighbourAttention": {"out_channels": 4, "edge_channels": 4},
}
HEADS = {
    "LinearHead": {},
    "ProductHead": {"channels": 4},
    "WithPrior": {"head": make_part_config("ProductHead", fusion="sum")},
    "MLPHead": {"channels": 4},
    "WithoutRepeats": {"head": make_part_config("MLPHead", channels=6)},
}
LOSSES = ["RankingLoss", "CrossEntropyLoss", "RelatednessLoss", "VisualLoss", "ContextLoss", "ObjectLoss"]
COMBINATIONS = list(product(CONTEXTS, HEADS, LOSSES))
WORDS = {"features": [make_part_config("WordVectors")]}


def make_model_arguments(context, head, loss):
    extra_losses = [] if getattr(parts, loss).trains_logits else [make_part_config("CrossEntropyLoss")]
    return {
        "features": [make_part_config("Layout", out_channels=4, pair_channels=6)],
        "contexts": [make_part_config(context, **CONTEXTS[context])],
        "pairs": make_part_config("SampledPairs"),
        "head": make_part_config(head, **HEADS[head]),
        "losses": [make_part_config(loss), *extra_losses],
        "counterfactual": make_part_config("Counterfactual", averaged=["objects", "labels", "pairs"]),
    }


@pytest.fixture(scope="module")
def detections(shapes, tmp_path_factory):
    """A detections file that covers every split, so that labels come as distributions."""
    path = tmp_path_factory.mktemp("guesses") / "all.jsonl"
    path.write_text(
        "".join(file.read_text() for file in shapes.glob("*.jsonl")).replace('"star"', '"circle"')
    )
    return path


def test_every_built_in_part_of_these_kinds_is_mixed():
    for kind, names in ((parts.Context, CONTEXTS), (parts.Head, HEADS), (parts.Loss, LOSSES)):
        assert {name for name in parts.__all__ if kind in getattr(parts, name).__mro__[1:]} == set(names)


@pytest.mark.parametrize(("context", "head", "loss"), COMBINATIONS)
def test_python_and_yaml_train_the_same_step(shapes, detections, tmp_path, capsys, context, head, loss):
    data = {"root": str(shapes), "task": "sgcls", "detections": str(detections), "batch_size": 24}
    no_output = {"enable_progress_bar": False, "enable_model_summary": False, "num_sanity_val_steps": 0}
    trainer_config = {"max_epochs": 1, "accelerator": "cpu", "default_root_dir": str(tmp_path), **no_output}
    config = {
        "model": {"init_args": make_model_arguments(context, head, loss)},
        "data": data,
        "trainer": trainer_config,
    }
    (tmp_path / "mixed.yaml").write_text(yaml.dump(config))
    command = ["fit", f"--config={tmp_path / 'mixed.yaml'}", "--test_after_fit=false"]
    model, datamodule = (
        RelationModel(**from_config(make_model_arguments(context, head, loss))),
        SceneDataModule(**data),
    )
    if loss == "ObjectLoss" and context != "KnowledgeContext":
        assert "no part corrects labels" in capture_cli_error(main, command, capsys)
        with pytest.raises(InputError, match="no part corrects labels"):
            fit(model, datamodule)
        return

    main(command)
    torch.manual_seed(0)
    before = {name: x.clone() for name, x in model.build(datamodule.vocabulary).named_parameters()}
    logged = fit(model, datamodule, num_sanity_val_steps=0).logged_metrics
    updated = {name.split(".")[0] for name, x in model.named_parameters() if not x.equal(before[name])}
    assert updated >= {"features", "contexts", "head"}
    assert 0 <= logged["val/R@100"] <= 1
    from_yaml = RelationModel.load_from_checkpoint(tmp_path / "version_0" / "checkpoints" / "last.ckpt")
    torch.testing.assert_close(from_yaml.state_dict(), model.state_dict())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"losses": [make_part_config("ContextLoss")]}, "None of the losses trains the head"),
        ({"losses": []}, "None of the losses trains the head"),
        (
            {"losses": [make_part_config("RankingLoss"), make_part_config("VisualLoss")], **WORDS},
            "no pair features to classify",
        ),
        (
            {"counterfactual": make_part_config("Counterfactual", averaged=["pairs"]), **WORDS},
            "no pair features to average",
        ),
        (
            {"counterfactual": make_part_config("Counterfactual", averaged=["union"])},
            "one of objects, labels, pairs",
        ),
        (
            {"features": [make_part_config("Appearance", backbone="detector")]},
            "a detector that shares its feature maps",
        ),
        (
            {"features": [], "contexts": [], "head": make_part_config("ProductHead")},
            "ProductHead has no object features",
        ),
    ],
)
def test_invalid_combinations_are_refused_with_the_reason(shapes, settings, message):
    with pytest.raises(InputError, match=message):
        RelationModel(**from_config(settings)).build(SceneDataModule(shapes).vocabulary)
