"""``RelationModel``, the papers' models as choices of its parts, and the trainable detector.

Importing any model imports them all, because a checkpoint can use imported classes only.
"""

from vrdgraph.models.base import SceneModel
from vrdgraph.models.cddn import CDDN
from vrdgraph.models.detection import DetectionModel
from vrdgraph.models.kvcd import KVCD
from vrdgraph.models.relation import RelationModel

__all__ = ["CDDN", "KVCD", "DetectionModel", "RelationModel", "SceneModel"]
