"""The configs, which ship with the package. ``examples/configs`` in a clone is a link to this directory."""

from pathlib import Path

from vrdgraph.data.text import open_text
from vrdgraph.errors import DataNotFoundError

CONFIG_DIRECTORY = Path(__file__).parent


def resolve_config_names(args: list[str]) -> list[str]:
    """Resolve the names of packaged configs.

    Args:
        args: Command-line arguments.

    Returns:
        The arguments, with each ``--config`` that is not a file replaced by the path of the packaged config.
    """
    resolved = []
    for previous, arg in zip(["", *args], args, strict=False):
        if previous in ("--config", "-c"):
            arg = _find_config(arg)
        elif arg.startswith("--config="):
            arg = f"--config={_find_config(arg.removeprefix('--config='))}"
        resolved.append(arg)
    return resolved


def _find_config(name: str) -> str:
    if name.lstrip().startswith("{"):
        return name
    if (path := Path(name).expanduser()).is_file():
        with open_text(path) as text:  # the parser would crash on another encoding than UTF-8
            text.read()
    if path.exists() and not path.is_dir():
        return name
    packaged = {
        x.relative_to(CONFIG_DIRECTORY).with_suffix("").as_posix(): x
        for x in sorted(CONFIG_DIRECTORY.rglob("*.yaml"))
    }
    if file := packaged.get(name.removeprefix("examples/configs/").removesuffix(".yaml")):
        return str(file)
    raise DataNotFoundError(f"The config {name} is not a file, nor one of these: {', '.join(packaged)}.")
