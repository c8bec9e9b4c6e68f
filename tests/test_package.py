import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import vrdgraph

PACKAGE = Path(vrdgraph.__file__).parent
LAYERS = [
    *("errors", "limits", "utils", "ops", "structures", "vocabulary", "nn", "data", "configs", "metrics"),
    *("checkpoint", "parts", "drawing", "inference", "models", "cli"),
]


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("from vrdgraph import Scene, read_scenes; import vrdgraph.cli.files, vrdgraph.cli.convert", "torch"),
        ("from vrdgraph.cli.lightning import main; main(['--help'])", "torch"),
        ("import vrdgraph.cli.evaluate", "pytorch_lightning torchmetrics torch_geometric matplotlib"),
        ("from vrdgraph import draw", "torch_geometric"),
        ("from vrdgraph import CDDN, SceneDataModule; CDDN()", "gensim timm wandb"),
        ("import vrdgraph.cli.experiment", "gensim timm wandb torch_geometric h5py"),
    ],
)
def test_heavy_imports_are_lazy(code, absent):
    printed = subprocess.check_output(
        [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True
    )
    assert not set(absent.split()) & set(printed.split())


def get_module_name(file):
    return ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


def read_import_graph():
    """The modules that each one imports, also inside functions and for type checking."""
    files = {get_module_name(file): file for file in PACKAGE.rglob("*.py")}
    graph = {name: set() for name in files}
    for name, file in files.items():
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                graph[name] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                submodules = [f"{node.module}.{alias.name}" for alias in node.names]
                graph[name] |= {x if x in files else node.module for x in submodules}
    return {name: imported & files.keys() for name, imported in graph.items()}


def test_there_is_no_import_cycle():
    graph = read_import_graph()
    order = list(TopologicalSorter(graph).static_order())  # raises CycleError
    assert order.index("vrdgraph.parts.base") < order.index("vrdgraph.models.relation")


def test_a_layer_imports_no_later_layer():
    graph = read_import_graph()
    del graph["vrdgraph"]  # it re-exports all layers
    for name, imported in graph.items():
        indices = [LAYERS.index(x.split(".")[1]) for x in [name, *imported - {"vrdgraph"}]]
        assert max(indices) == indices[0], name


def test_at_most_8_modules_are_at_the_top():
    assert 0 < len(list(PACKAGE.glob("*.py"))) <= 8


def test_public_functions_document_their_arguments_and_result():
    incomplete = []
    for file in set(PACKAGE.rglob("*.py")):
        definitions = ast.parse(file.read_text()).body
        classes = [x for x in definitions if isinstance(x, ast.ClassDef) and not x.name.startswith("_")]
        for node in [*definitions, *(method for x in classes for method in x.body)]:
            if not isinstance(node, ast.FunctionDef) or node.name.startswith("_"):
                continue
            docstring = ast.get_docstring(node) or ""
            is_override = not docstring and node not in definitions  # the base class documents it
            if is_override or any("property" in ast.unparse(x) for x in node.decorator_list):
                continue
            arguments = {x.arg for x in [*node.args.args, *node.args.kwonlyargs]} - {"self", "cls"}
            has_result = ast.unparse(node.returns) not in ("None", "NoReturn", "Iterator[None]")
            if any(f"{name}:" not in docstring for name in arguments) or (
                has_result and not re.search("Returns:|Yields:", docstring)
            ):
                incomplete.append(f"{file.name}: {node.name}")
    assert not incomplete
