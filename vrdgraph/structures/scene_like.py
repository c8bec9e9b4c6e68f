"""The read-only interface of ``Scene``, for the modules that ``Scene`` itself imports."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray


class SceneLike(Protocol):
    """The members are those of ``Scene``."""

    image: str
    boxes: NDArray[np.float64]
    labels: list[str]
    pairs: NDArray[np.int64]
    predicates: list[str]
    object_scores: NDArray[np.float64] | None
    relation_scores: NDArray[np.float64] | None
    object_features: NDArray[np.float32] | None
    relation_features: NDArray[np.float32] | None

    def ranked(self) -> NDArray[np.int64]: ...
