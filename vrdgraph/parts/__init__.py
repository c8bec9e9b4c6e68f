"""The kinds of part. Subclass a kind and pass it to ``RelationModel`` to add your own."""

from vrdgraph.parts.base import Channels, Context, Detector, Features, Head, Loss, PairContext, Pairs, Part
from vrdgraph.parts.contexts.diffusion import SceneDiffusion, SemanticDiffusion
from vrdgraph.parts.contexts.knowledge import KnowledgeContext
from vrdgraph.parts.contexts.neighbours import NeighbourAttention
from vrdgraph.parts.counterfactual import Counterfactual
from vrdgraph.parts.detectors.faster_rcnn import FasterRCNN
from vrdgraph.parts.detectors.given import GivenBoxes
from vrdgraph.parts.detectors.hugging_face import HuggingFaceDetector
from vrdgraph.parts.detectors.network import NetworkDetector
from vrdgraph.parts.features.appearance import Appearance
from vrdgraph.parts.features.frozen import FrozenAppearance
from vrdgraph.parts.features.layout import Layout
from vrdgraph.parts.features.words import WordVectors
from vrdgraph.parts.heads.add_ons import WithoutRepeats, WithPrior
from vrdgraph.parts.heads.linear import LinearHead
from vrdgraph.parts.heads.mlp import MLPHead
from vrdgraph.parts.heads.product import ProductHead
from vrdgraph.parts.losses.cross_entropy import ContextLoss, CrossEntropyLoss, ObjectLoss, VisualLoss
from vrdgraph.parts.losses.ranking import RankingLoss
from vrdgraph.parts.losses.relatedness import RelatednessLoss
from vrdgraph.parts.pairs import AllPairs, AnnotatedPairs, SampledPairs
from vrdgraph.parts.pruning import PrunedPairs
from vrdgraph.structures.batch import Inputs, Output
from vrdgraph.structures.flat import FlatScenes
from vrdgraph.structures.images import Images
from vrdgraph.structures.objects import Objects

__all__ = [
    "AllPairs",
    "AnnotatedPairs",
    "Appearance",
    "Channels",
    "Context",
    "ContextLoss",
    "Counterfactual",
    "CrossEntropyLoss",
    "Detector",
    "FasterRCNN",
    "Features",
    "FlatScenes",
    "FrozenAppearance",
    "GivenBoxes",
    "Head",
    "HuggingFaceDetector",
    "Images",
    "Inputs",
    "KnowledgeContext",
    "Layout",
    "LinearHead",
    "Loss",
    "MLPHead",
    "NeighbourAttention",
    "NetworkDetector",
    "ObjectLoss",
    "Objects",
    "Output",
    "PairContext",
    "Pairs",
    "Part",
    "ProductHead",
    "PrunedPairs",
    "RankingLoss",
    "RelatednessLoss",
    "SampledPairs",
    "SceneDiffusion",
    "SemanticDiffusion",
    "VisualLoss",
    "WithPrior",
    "WithoutRepeats",
    "WordVectors",
]
