"""The metrics alone, on the arrays that some other model puts out."""

import numpy as np

from vrdgraph import Scene
from vrdgraph.metrics import scene_graph_metrics

PREDICATES = ["ride", "wear", "next to"]
truth = Scene(
    "7.jpg",
    boxes=[[12, 30, 200, 410], [5, 180, 420, 470], [60, 30, 130, 80]],
    labels=["person", "horse", "hat"],
    relations=[(0, "ride", 1), (0, "wear", 2)],
)

# The other model's output: boxes, labels, [2, E] pairs and [E, P] scores.
boxes, labels = [[10, 28, 205, 400], [0, 175, 415, 475], [62, 33, 128, 84]], ["person", "horse", "hat"]
pairs, scores = np.array([[0, 0], [1, 2]]), np.array([[0.7, 0.1, 0.2], [0.1, 0.4, 0.5]])

# Give every predicate of every pair: the scorer applies the graph constraint itself.
rows, columns = np.indices(scores.shape).reshape(2, -1)
names = [PREDICATES[i] for i in columns]
predicted = Scene("7.jpg", boxes, labels, pairs[:, rows], names, relation_scores=scores[rows, columns])

figures = scene_graph_metrics([predicted], [truth], protocol="vg")
print(f"R@20 {figures['R@20']:.2f}, ngR@20 {figures['ngR@20']:.2f}")
