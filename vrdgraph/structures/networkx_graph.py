"""The networkx graph of a scene."""

from typing import Any

from networkx import MultiDiGraph

BOX_KEYS = ("x1", "y1", "x2", "y2")


class NodeAttributes(dict[str, Any]):
    """Stores scalars only, because GraphML and GEXF have no lists, and derives ``box`` from them."""

    def __missing__(self, key: str) -> list[float]:
        if key not in self:
            raise KeyError(key)
        return [self[name] for name in BOX_KEYS]

    def __contains__(self, key: object) -> bool:
        return super().__contains__(key) or (key == "box" and all(name in self for name in BOX_KEYS))

    def get(self, key: str, default: Any = None) -> Any:
        try:
            return self[key]
        except KeyError:
            return default


class SceneGraph(MultiDiGraph):
    """A subclass, so that copies and subgraphs have the same kind of node attributes."""

    node_attr_dict_factory = NodeAttributes
