"""Drawings of scenes, recalls and vocabularies. Each function returns a matplotlib figure."""

from vrdgraph.drawing.charts import draw_recalls, draw_semantic_graph
from vrdgraph.drawing.scenes import draw, draw_comparison

__all__ = ["draw", "draw_comparison", "draw_recalls", "draw_semantic_graph"]
