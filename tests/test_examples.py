"""The examples, the notebook, the README's code and the manual's build."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tests.helpers import REPOSITORY
from vrdgraph.cli import files, lightning

EXAMPLES = REPOSITORY / "examples"


pytestmark = pytest.mark.usefixtures("working_directory")


def read_code_blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (REPOSITORY / page).read_text(), re.DOTALL)


def run_command(command):
    program, *args = shlex.split(command, comments=True)
    fast_run_flags = ["--trainer.max_epochs=1", "--trainer.limit_test_batches=3"] * (args[0] == "fit")
    {"lightning": lightning, "vrdgraph": files}[program].main([*args, *fast_run_flags])


def test_a_custom_context_trains_from_yaml_and_loads_again(capsys, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for file in EXAMPLES.glob("own_context.*"):
        shutil.copy(file, ".")
    for command in re.findall("lightning .*", Path("own_context.py").read_text()):
        run_command(command)
    assert "own_context.ImageMean" in Path("runs/version_1/config.yaml").read_text()
    assert capsys.readouterr().out.count("test: task predcls") == 2


@pytest.mark.parametrize(
    ("script", "printed"),
    [
        ("own_loss.py", "loaded a QuietCDDN with weight 0.5"),
        ("score_other_model.py", "R@20 0.50, ngR@20 1.00"),
    ],
)
def test_scripts(script, printed, capsys):
    runpy.run_path(str(EXAMPLES / script), run_name="__main__")
    assert printed in capsys.readouterr().out


@pytest.mark.parametrize("script", ["own_pair_features.py", "own_pair_context.py"])
def test_a_custom_pair_part_learns_the_spatial_predicates(script):
    model = runpy.run_path(str(EXAMPLES / script), run_name="__main__")["model"]
    assert model.results[0].model["R@20/above"] > 0.8


def test_the_notebook_runs_and_shows_images_and_scenes():
    notebook = NotebookClient(nbformat.read(EXAMPLES / "tutorial.ipynb", 4), timeout=300).execute()
    shown = [x.data for cell in notebook.cells for x in cell.get("outputs", ()) if "data" in x]
    assert sum("image/png" in data for data in shown) == 3
    assert re.match(r"images/test_0000.png: \d objects\n  \w+.* - ", shown[0]["text/plain"])


@pytest.mark.filterwarnings("ignore:.*label")
def test_the_readme_runs(shared, capsys):
    shutil.copytree(shared / "vrd", "data/vrd", ignore=shutil.ignore_patterns("sg_*", "det*"))
    Path("photos").mkdir()
    shutil.copyfile(sorted((shared / "vrd" / "sg_test_images").iterdir())[0], "photos/photo.jpg")
    lines = "".join(read_code_blocks("README.md", "sh")).replace("\\\n", "").splitlines()
    for command in (line for line in lines if line.startswith(("lightning", "vrdgraph"))):
        run_command(command)
    exec("\n".join(read_code_blocks("README.md", "python")), {})
    assert re.search(r"0\.\d\d  person( \d)? - ", capsys.readouterr().out)
    assert {"pictures/photo.png", "scene.png"} <= {x.as_posix() for x in Path().rglob("*.png")}


def test_the_manual_builds_without_warnings(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", f"--site-dir={tmp_path / 'site'}"]
    subprocess.run(command, cwd=REPOSITORY, check=True)
    assert "Finds the relations in an image" in (tmp_path / "site" / "api" / "index.html").read_text()
