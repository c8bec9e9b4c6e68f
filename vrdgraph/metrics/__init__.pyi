from .classes import MeanRecall as MeanRecall
from .classes import Recall as Recall
from .classes import SceneGraphMetrics as SceneGraphMetrics
from .classes import ZeroShotRecall as ZeroShotRecall
from .functional import mean_recall as mean_recall
from .functional import recall as recall
from .functional import scene_graph_metrics as scene_graph_metrics
from .functional import zero_shot_recall as zero_shot_recall
