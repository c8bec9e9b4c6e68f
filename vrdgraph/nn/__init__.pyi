from .diffusion import DiffusionConv as DiffusionConv
from .graphs import scene_graph as scene_graph
from .graphs import semantic_graph as semantic_graph
