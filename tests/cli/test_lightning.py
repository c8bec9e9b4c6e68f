import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml
from PIL import Image

from tests.helpers import REPOSITORY, SMALL_DETECTOR, SMALL_KVCD, TINY, capture_cli_error, make_random_scenes
from vrdgraph import RelationModel, Scene, read_scenes, write_scenes
from vrdgraph.cli import files
from vrdgraph.cli.callbacks import RunLogger
from vrdgraph.cli.lightning import main

BIN, CONFIGS = Path(sys.executable).parent, REPOSITORY / "examples" / "configs"
TINY_FLAGS = [f"--model.{name}={json.dumps(value)}".replace('"', "") for name, value in TINY.items()]
FAST_RUN_FLAGS = [
    "--trainer.max_epochs=1",
    "--trainer.accelerator=cpu",
    "--trainer.enable_progress_bar=false",
]


pytestmark = pytest.mark.usefixtures("working_directory")


def run_command(command, *args):
    configs = [arg for arg in args if arg.startswith("--config")]
    main([command, *configs, *FAST_RUN_FLAGS, *(arg for arg in args if arg not in configs)])


def get_best_checkpoint(run=0):
    return f"runs/version_{run}/checkpoints/best.ckpt"


def read_results(run, name="test"):
    return json.loads(Path(f"runs/version_{run}/{name}.json").read_text())


def evaluate_file(capsys, *args):
    capsys.readouterr()
    files.main(["evaluate", *map(str, args), "--json"])
    return json.loads(capsys.readouterr().out)


def test_a_model_composed_in_yaml_runs_all_four_commands(shapes, capsys):
    root = f"--data.root={shapes}"
    run_command("fit", f"--config={REPOSITORY / 'tests/conf/parts.yaml'}", root)
    printed = capsys.readouterr().out
    (table,) = read_results(0)
    assert "test: task predcls, protocol vg, triplet match, 7 images" in printed
    assert "frequency prior" in printed
    row = next(line for line in printed.splitlines() if line.startswith("R ")).replace("|", "").split()[1:]
    assert row == [
        f"{100 * table[source][f'R@{k}']:.2f}" for source in ("model", "prior") for k in (20, 50, 100)
    ]
    file_names = {path.name for path in Path("runs/version_0").rglob("*.*")}
    assert file_names == {"best.ckpt", "last.ckpt", "config.yaml", "metrics.csv", "test.json"}

    for command in ("test", "validate", "predict"):  # no config
        run_command(command, f"--ckpt_path={get_best_checkpoint()}", root)
    assert read_results(1) == [table]
    assert read_results(2, "validate")[0]["num_images"] == 5
    from_file = evaluate_file(capsys, shapes, "runs/version_3/predictions.jsonl", "--train", shapes)
    assert from_file == pytest.approx(table["model"])

    run_command(
        "fit", "--config=runs/version_0/config.yaml"
    )  # the saved config repeats the run, in a new directory
    assert read_results(4) == [table]


@pytest.mark.parametrize(
    ("config", "flags", "parts"),
    [
        ("cddn_appearance", [], ["Appearance"]),
        ("cddn_semantic", ["--model.backbone=null", "--model.semantic_hops=0"], ["WordVectors"]),
        ("cddn_both", [], ["Appearance", "WordVectors"]),
        ("cddn", ["--model.scene_hops=0"], ["Appearance", "SemanticDiffusion"]),
        ("cddn", ["--model.semantic_hops=0"], ["Appearance", "WordVectors", "SceneDiffusion"]),
        ("cddn", [], ["Appearance", "SceneDiffusion", "SemanticDiffusion"]),
        ("../robot/cddn", [], ["Appearance", "SceneDiffusion", "SemanticDiffusion"]),
    ],
)
def test_each_row_of_table_4_trains(shapes, config, flags, parts):
    data = [f"--data.root={shapes}", "--data.word_vectors=null", "--trainer.limit_train_batches=2"]
    run_command("fit", f"--config={CONFIGS / 'vrd' / config}.yaml", *TINY_FLAGS, *flags, *data)
    model = RelationModel.load_from_checkpoint(get_best_checkpoint())
    assert [type(part).__name__ for part in (*model.features, *model.contexts)] == parts


@pytest.mark.filterwarnings("ignore:.*detector")
@pytest.mark.parametrize(
    ("config", "task", "flags", "losses"),
    [
        ("vg150/kvcd", "predcls", ["--model.dependency=none", "--model.knowledge=false"], []),
        ("vg150/kvcd", "sgcls", ["--model.dependency=vis"], ["VisualLoss"]),
        ("vg150/kvcd", "sgdet", [], ["ContextLoss"]),
        ("robot/kvcd", "sgdet", ["--model.dependency=vis+ctx"], ["VisualLoss", "ContextLoss"]),
    ],
)
def test_kvcds_configs_train_on_vg150s_layout(shared, detector, config, task, flags, losses):
    small = [
        "--model.hidden_channels=8",
        "--model.pair_channels=8",
        f"--model.detector.checkpoint={detector}",
    ]
    data = [f"--data.root={shared / 'vg150_layout'}", "--data.word_vectors=null", f"--data.task={task}"]
    run_command("fit", f"--config={CONFIGS / config}.yaml", *small, *flags, *data)
    assert [
        type(loss).__name__ for loss in RelationModel.load_from_checkpoint(get_best_checkpoint()).losses[2:]
    ] == losses
    run_command("test", f"--ckpt_path={get_best_checkpoint()}", *data)
    assert read_results(0) == read_results(1)
    assert (read_results(0)[0]["task"], read_results(0)[0]["num_images"]) == (task, 10)


@pytest.mark.filterwarnings("ignore:.*(record 50|unknown objects)")
@pytest.mark.parametrize(
    ("config", "dataset", "flags", "protocol"),
    [
        ("vg150/cddn", "vg150_layout", TINY_FLAGS, "vg"),
        ("vg/cddn", "vg_raw", ["--model.backbone=null", "--data.top_predicates=7"], "vrd"),
    ],
)
def test_cddns_configs_train_on_visual_genome(shared, config, dataset, flags, protocol):
    data = [f"--data.root={shared / dataset}", f"--data.protocol={protocol}"]
    run_command("fit", f"--config={CONFIGS / config}.yaml", *flags, data[0], "--data.word_vectors=null")
    run_command(
        "test", f"--ckpt_path={get_best_checkpoint()}", *data
    )  # the cut to 7 predicates comes from the checkpoint
    assert read_results(0) == read_results(1)


def test_flags_override_the_stored_model(checkpoint, shapes, capsys):
    run_command("predict", f"--ckpt_path={checkpoint}", f"--data.root={shapes}")
    run_command("predict", f"--ckpt_path={checkpoint}", f"--data.root={shapes}", "--model.prior_weight=0")
    with_prior, without = (read_scenes(f"runs/version_{run}/predictions.jsonl")[0] for run in (0, 1))
    assert with_prior.relation_scores.sum() < without.relation_scores.sum()  # log probabilities are negative
    args = ["test", f"--ckpt_path={checkpoint}", f"--data.root={shapes}", "--model.channels=9"]
    assert "trained with other layers" in capture_cli_error(main, args, capsys)


def test_a_resumed_run_keeps_the_earlier_best(shapes):
    # Nothing is learned, so no later epoch is ever better than the first.
    setup = [f"--data.root={shapes}", "--model.lr=0"]
    run_command("fit", *setup, "--trainer.max_epochs=2")
    run_command("fit", *setup, "--trainer.max_epochs=4", "--ckpt_path=runs/version_0/checkpoints/last.ckpt")
    epochs = {str(path): torch.load(path)["epoch"] for path in sorted(Path("runs").rglob("*.ckpt"))}
    assert list(epochs.values()) == [0, 1, 0, 3]


def test_without_validation_the_best_is_the_last():
    write_scenes(make_random_scenes(0, count=30), "data/train.jsonl")
    run_command("fit", "--data.root=data", "--data.val_images=0", "--trainer.max_epochs=2")
    assert torch.load(get_best_checkpoint())["epoch"] == 1


def test_a_run_that_ends_before_its_first_validation_leaves_both_checkpoints(shapes):
    run_command("fit", f"--data.root={shapes}", "--trainer.check_val_every_n_epoch=2")
    steps = {path.name: torch.load(path)["global_step"] for path in Path("runs").rglob("*.ckpt")}
    assert steps == {"best.ckpt": 2, "last.ckpt": 2}


def test_vrd_reports_three_tables_that_predict_and_evaluate_reproduce(shared, capsys):
    vrd, detections = shared / "vrd", shared / "vrd" / "detections_dsr.jsonl"
    vectors = f"--data.word_vectors={shared / 'vectors' / 'word2vec.news.300d.labels.bin'}"
    config = f"--config={CONFIGS / 'vrd' / 'cddn_semantic.yaml'}"
    run_command("fit", config, f"--data.root={vrd}", vectors, f"--data.detections={detections}")
    printed = capsys.readouterr().out
    assert all(
        f"({name} detection), protocol vrd" in printed for name in ("predicate", "relationship", "phrase")
    )
    predicates, relationships, phrases = read_results(0)
    # The frequency prior's recalls as measured by another implementation, with other smoothing.
    assert predicates["prior"]["ngR@50"] == pytest.approx(0.8473, abs=0.01)
    assert relationships["prior"]["ngR@50"] == pytest.approx(0.1747, abs=0.01)
    assert predicates["model"]["ngzR@50"] > predicates["prior"]["ngzR@50"] + 0.1

    files.main(["convert", str(vrd), "scenes"])
    files.main(["predict", get_best_checkpoint(), "scenes/test.jsonl", "--pairs=annotated", "--out=a.jsonl"])
    files.main(["predict", get_best_checkpoint(), str(detections), "--out=d.jsonl"])
    for table, predictions in ((predicates, "a.jsonl"), (relationships, "d.jsonl"), (phrases, "d.jsonl")):
        result = evaluate_file(capsys, vrd, predictions, "--train", vrd, "--match", table["match"])
        assert result == pytest.approx(table["model"], abs=1e-6)


@pytest.mark.parametrize("name", ["KVCD", "DetectionModel"])  # KVCD bypasses its GRU here
def test_two_processes_score_an_odd_number_of_images_as_one_does(shapes, name):
    train = read_scenes(shapes / "train.jsonl")
    write_scenes([*train[:3], Scene(train[3].image)], "data/train.jsonl")
    write_scenes(train[4:5], "data/val.jsonl")
    single_object = Scene(
        train[5].image, train[5].boxes[:1], train[5].labels[:1]
    )  # its process gets no pairs
    write_scenes([single_object, *train[6:12]], "data/test.jsonl")
    model = {"class_path": f"vrdgraph.{name}", "init_args": SMALL_KVCD if name == "KVCD" else SMALL_DETECTOR}
    data = ["--data.root=data", f"--data.images={shapes}", "--data.batch_size=1"]
    two_process_flags = [f"--model={json.dumps(model)}", *FAST_RUN_FLAGS, "--trainer.devices=2", *data]
    subprocess.run([BIN / "lightning", "fit", *two_process_flags], check=True, timeout=300)
    run_command("test", f"--ckpt_path={get_best_checkpoint()}", *data)
    assert read_results(0) == read_results(1)


def test_wandb_logs_offline_and_a_second_run_gets_its_own_directory(shapes, tmp_path, monkeypatch):
    import wandb

    for name in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / "home"))
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("WANDB_MODE", "offline")
    run_command("fit", f"--data.root={shapes}", f"--trainer.default_root_dir={tmp_path / 'plain'}")
    assert wandb.run is None
    assert not list(tmp_path.rglob("wandb"))
    try:
        for run in range(2):
            run_command("fit", f"--data.root={shapes}", "--wandb=true")
            assert wandb.run.config["data"]["root"] == str(shapes)
            assert wandb.run.summary["test/R@50"] == pytest.approx(read_results(run)[0]["model"]["R@50"])
            media = Path(wandb.run.dir, "media")
            table = json.loads(next(media.rglob("predicates*.json")).read_text())
            logged = {row[0]: row[table["columns"].index("R@50")] for row in table["data"]}
            assert logged["above"] == pytest.approx(read_results(run)[0]["model"]["R@50/above"])
            assert len(list(media.rglob("predictions*.png"))) == 7
            wandb.finish()
    finally:
        wandb.teardown()


def test_packaged_configs_resolve_by_name_unless_a_file_shadows_them(shapes, capsys):
    run_command("fit", "--config=vrd/cddn_semantic", "--data.word_vectors=null", f"--data.root={shapes}")
    assert "vrdgraph.CDDN" in Path("runs/version_0/config.yaml").read_text()
    Path("layout.yaml").write_text("data: {batch_size: 3}")
    run_command("fit", "--config=layout.yaml", f"--data.root={shapes}")
    assert "batch_size: 3\n" in Path("runs/version_1/config.yaml").read_text()
    assert "nor one of these: default, layout" in capture_cli_error(main, ["fit", "--config=lay"], capsys)


def test_custom_parts_load_only_after_import(shapes, capsys):
    Path("own_parts.py").write_text(
        "from vrdgraph.parts import Context\n"
        "class Idle(Context):\n"
        "    def forward(self, objects):\n"
        "        return objects\n"
    )
    Path("own.yaml").write_text(yaml.dump({"model": {"init_args": {"contexts": ["own_parts.Idle"]}}}))
    fit = [
        BIN / "lightning",
        "fit",
        "--import=own_parts",
        "--config=own.yaml",
        f"--data.root={shapes}",
        *FAST_RUN_FLAGS,
    ]
    subprocess.run(fit, check=True)

    sys.path.insert(0, os.fspath(Path.cwd()))  # importable, yet the checkpoint must not cause it
    test = ["test", f"--ckpt_path={get_best_checkpoint()}", f"--data.root={shapes}", *FAST_RUN_FLAGS]
    assert "own_parts.Idle, which is not an imported part" in capture_cli_error(main, test, capsys)
    assert "own_parts" not in sys.modules
    sys.path.pop(0)
    main([*test, "--import", "own_parts"])
    assert read_results(1) == read_results(0)


def test_bad_input_ends_with_status_2_and_a_message(shapes, capsys):
    for args, message in [
        (["fit", "--data.root=absent"], "absent is not a directory"),
        (["fit", f"--data.root={shapes}", "--data.word_vectors=absent.txt"], "absent.txt are not a file"),
        (["fit", f"--data.root={shapes}", "--monitor=val/R@7"], "val/R@100"),
        (
            ["fit", f"--config={CONFIGS / 'vg150' / 'kvcd.yaml'}"],
            "error: The detector detector.ckpt is not a file",
        ),
        (["test", f"--data.root={shapes}"], "needs a trained model"),
        (["test", "--ckpt_path=absent.ckpt"], "absent.ckpt is not a file"),
    ]:
        assert message in capture_cli_error(main, args, capsys)


def test_a_config_gets_the_defaults_of_its_own_model(capsys):
    with pytest.raises(SystemExit):
        main(["fit", f"--config={CONFIGS / 'vrd' / 'cddn.yaml'}", "--print_config"])
    config = yaml.safe_load(capsys.readouterr().out)
    settings = config["model"]["init_args"]
    assert (settings["lr"], settings["pretrained_lr"], config["trainer"]["max_epochs"]) == (1e-4, 1e-5, 30)


def test_a_killed_run_of_two_processes_resumes_to_the_same_weights_and_predictions(shapes):
    Path("killer.py").write_text(
        "import os, signal\n"
        "from pytorch_lightning import Callback\n"
        "class Kill(Callback):\n"
        "    def on_train_batch_end(self, trainer, *_):\n"
        "        if trainer.current_epoch == 1:\n"
        "            os.killpg(0, signal.SIGKILL)\n"
    )
    data = [f"--data.root={shapes}", "--data.batch_size=4", *FAST_RUN_FLAGS]
    two_process_flags = [*data, "--trainer.devices=2", "--data.num_workers=1", "--trainer.max_epochs=2"]

    def run(*args):  # in a process group of its own, which is all that the callback kills
        return subprocess.run([BIN / "lightning", *args], start_new_session=True, timeout=300).returncode

    assert run("fit", *two_process_flags) == 0
    assert (
        run("fit", *two_process_flags, "--import=killer", "--trainer.callbacks+=killer.Kill")
        == -signal.SIGKILL
    )
    assert run("fit", *two_process_flags, "--ckpt_path=runs/version_1/checkpoints/last.ckpt") == 0
    uninterrupted, resumed = (torch.load(f"runs/version_{i}/checkpoints/last.ckpt") for i in (0, 2))
    torch.testing.assert_close(resumed["state_dict"], uninterrupted["state_dict"], rtol=0, atol=0)

    assert run("predict", *two_process_flags, f"--ckpt_path={get_best_checkpoint()}") == 0
    run_command("predict", *data, f"--ckpt_path={get_best_checkpoint()}")
    by_two, by_one = (
        {x.image: x.relation_scores for x in read_scenes(f"runs/version_{i}/predictions.jsonl")}
        for i in (3, 4)
    )
    torch.testing.assert_close(by_two, by_one, rtol=1e-4, atol=1e-6)


def test_concurrent_runs_get_distinct_directories():
    assert [RunLogger("runs", name="").version for _ in range(2)] == [0, 1]


@pytest.mark.parametrize(("split", "damage"), [("train", "size"), ("test", "size"), ("test", "header")])
def test_a_bad_image_stops_a_run_before_training(shapes, capsys, split, damage):
    path = shutil.copytree(shapes, Path("data")) / "images" / f"{split}_0003.png"
    Image.new("RGB", (5, 5)).save(path) if damage == "size" else path.write_bytes(b"<html>")
    message = capture_cli_error(
        main, ["fit", "--config=shapes", *TINY_FLAGS, "--data.root=data", *FAST_RUN_FLAGS], capsys
    )
    assert path.name in message
    assert not list(Path().rglob("*.ckpt"))


def test_a_config_as_windows_saves_it_reads_like_a_clean_one(shapes, capsys):
    Path("wide.yaml").write_text("data: {}", "utf-16")
    assert "wide.yaml is not UTF-8" in capture_cli_error(main, ["fit", "--config=wide.yaml"], capsys)
    root = shutil.copytree(shapes, Path("mes données"))
    Path("a b.yaml").write_text(
        f"# 馬\n\ndata:\n  root: {root}\n  batch_size: 3\n", "utf-8-sig", newline="\r\n"
    )
    run_command("fit", "--config=a b.yaml")
    assert yaml.safe_load(Path("runs/version_0/config.yaml").read_text())["data"]["batch_size"] == 3
