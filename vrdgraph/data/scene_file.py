"""The scene file: JSON Lines, one image a line. ``docs/data.md`` defines it."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from vrdgraph import limits
from vrdgraph.data.ignored_keys import find_ignored_keys
from vrdgraph.data.problems import Problems, catch_problems
from vrdgraph.data.text import enumerate_lines, open_text
from vrdgraph.errors import InputError
from vrdgraph.structures.names import normalize_image_name
from vrdgraph.structures.scene import Scene, convert_image_name, convert_size
from vrdgraph.utils.files import write_atomically

Size = Annotated[int, msgspec.Meta(gt=0, lt=2**31)]
REMEDY = (
    "Each line must be one whole JSON object, without NaN, such as "
    '{"image": "7.jpg", "objects": [{"label": "dog", "box": [x1, y1, x2, y2]}]}.'
)


class _Object(msgspec.Struct, omit_defaults=True, gc=False):
    label: str
    box: tuple[float, float, float, float]
    score: float | None = None


class _Relation(msgspec.Struct, omit_defaults=True, gc=False):
    subject: int
    predicate: str
    object: int
    score: float | None = None


class _Line(msgspec.Struct, omit_defaults=True, kw_only=True):
    image: str
    width: Size | None = None
    height: Size | None = None
    objects: list[_Object]
    relations: list[_Relation] | None = None


# The same records without unknown keys. Only a line that they reject is searched for misnamed keys.
class _StrictObject(_Object, forbid_unknown_fields=True, gc=False): ...


class _StrictRelation(_Relation, forbid_unknown_fields=True, gc=False): ...


class _StrictLine(_Line, forbid_unknown_fields=True, kw_only=True):
    objects: list[_StrictObject]  # type: ignore[assignment]
    relations: list[_StrictRelation] | None = None  # type: ignore[assignment]


# With strict=False, because tools that pass through a table write 640.0 or "640" for 640.
_DECODER, _STRICT_DECODER = (msgspec.json.Decoder(schema, strict=False) for schema in (_Line, _StrictLine))


def read_scenes(path: str | Path, problems: Problems = None) -> list[Scene]:
    """Read a scene file.

    Args:
        path: The file.
        problems: If it is a list, an invalid line is reported in it and skipped. By default it raises an
            ``InputError`` that names the line.

    Returns:
        The scenes.
    """
    return list(stream_scenes(path, problems))


def stream_scenes(path: str | Path, problems: Problems = None) -> Iterator[Scene]:
    """Read a scene file in constant memory.

    Args:
        path: The file.
        problems: As for ``read_scenes``.

    Yields:
        The scenes.
    """
    first_lines: dict[str, int] = {}
    with open_text(Path(path)) as file:
        for number, text in enumerate_lines(file, path):
            scene = None
            with catch_problems(f"{path}, line {number}", problems, REMEDY):
                parsed = _decode_scene(text)
                if (first := first_lines.setdefault(normalize_image_name(parsed.image), number)) != number:
                    raise InputError(f"image {parsed.image!r} is also on line {first}. Keep one of them.")
                scene = parsed
            if scene is not None:
                yield scene


def write_scenes(scenes: Iterable[Scene], path: str | Path) -> None:
    """Write a scene file atomically, so that a failure never damages an existing one.

    Args:
        scenes: Scenes with unique image names.
        path: The file. Its directory is created.
    """
    with write_atomically(Path(path)) as temporary_path, temporary_path.open("wb") as file:
        file.writelines(encode_scenes(scenes))


def encode_scenes(scenes: Iterable[Scene]) -> Iterator[bytes]:
    """Serialise scenes. Repeated names and overlong lines raise an ``InputError``.

    Args:
        scenes: The scenes.

    Yields:
        The lines of a scene file.
    """
    first_indices: dict[str, int] = {}
    for index, scene in enumerate(scenes):
        line = _to_line(scene)
        if (first := first_indices.setdefault(normalize_image_name(line.image), index)) != index:
            raise InputError(f"Scenes {first} and {index} are both named {line.image!r}. Rename one of them.")
        if len(encoded := msgspec.json.encode(line)) >= limits.MAX_LINE_LENGTH:
            raise InputError(
                f"{scene!r} exceeds the limit of {limits.MAX_LINE_LENGTH:,} characters a line. "
                "Keep fewer relations."
            )
        yield encoded + b"\n"


def is_prediction_file(path: Path) -> bool:
    """Recognise an output of ``vrdgraph predict``.

    Args:
        path: Any file.

    Returns:
        Whether it is a scene file that has relations, all of them with a score.
    """
    has_relations = False
    with suppress(InputError, msgspec.DecodeError, RecursionError), open_text(path) as file:
        for _, text in enumerate_lines(file, path):
            relations = _DECODER.decode(text).relations or []
            if any(relation.score is None for relation in relations):
                return False
            has_relations |= bool(relations)
        return has_relations
    return False


def _decode_scene(text: str) -> Scene:
    try:
        return _to_scene(_STRICT_DECODER.decode(text))
    except msgspec.ValidationError:
        scene = _to_scene(_DECODER.decode(text))
    scene.ignored_keys = find_ignored_keys(text)
    return scene


def _to_scene(line: _Line) -> Scene:
    objects, relations = line.objects, line.relations or []
    return Scene(
        line.image,
        [o.box for o in objects],
        [o.label for o in objects],
        [[r.subject for r in relations], [r.object for r in relations]],
        [r.predicate for r in relations],
        object_scores=_fill_scores([o.score for o in objects]),
        relation_scores=_fill_scores([r.score for r in relations]),
        width=line.width,
        height=line.height,
    )


def _to_line(scene: Scene) -> _Line:
    object_scores = _list_scores(scene.object_scores, len(scene.labels))
    relation_scores = _list_scores(scene.relation_scores, len(scene.predicates))
    subjects, objects = scene.pairs.tolist()
    return _Line(
        image=(image := convert_image_name(scene.image)),  # attributes may have been reassigned
        width=convert_size(image, scene.width),
        height=convert_size(image, scene.height),
        objects=list(map(_Object, map(str, scene.labels), scene.boxes.tolist(), object_scores)),
        relations=list(map(_Relation, subjects, map(str, scene.predicates), objects, relation_scores)),
    )


def _fill_scores(scores: list[float | None]) -> list[Any] | None:
    """If any entry has a score, those without one get 1."""
    if not (missing := scores.count(None)):
        return scores
    return None if missing == len(scores) else [1.0 if score is None else score for score in scores]


def _list_scores(scores: NDArray[np.float64] | None, count: int) -> list[float | None]:
    return [None] * count if scores is None else scores.tolist()
