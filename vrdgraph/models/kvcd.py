"""Knowledge-based scene graph generation with visual contextual dependency."""

from typing import Any, Literal, NamedTuple

from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import optim

from vrdgraph.errors import require_one_of
from vrdgraph.models.relation import RelationModel
from vrdgraph.models.schedule import add_cosine_schedule
from vrdgraph.parts import (
    Appearance,
    ContextLoss,
    Counterfactual,
    CrossEntropyLoss,
    Detector,
    FasterRCNN,
    Features,
    KnowledgeContext,
    Layout,
    Loss,
    ObjectLoss,
    ProductHead,
    PrunedPairs,
    SampledPairs,
    VisualLoss,
    WithPrior,
)
from vrdgraph.parts.counterfactual import Averaged
from vrdgraph.parts.heads.product import Fusion
from vrdgraph.structures.scene import Task

Dependency = Literal["none", "vis", "ctx", "vis+ctx"]
AVERAGED: dict[Dependency, list[Averaged]] = {
    "none": [],
    "vis": ["pairs"],
    "ctx": ["objects", "labels"],
    "vis+ctx": ["objects", "labels", "pairs"],
}


class Hyperparameters(NamedTuple):
    """One column of the paper's Table 1."""

    lr: float
    dropout: dict[Task, float]
    steps: dict[Task, int]


KNOWLEDGE_HYPERPARAMETERS = Hyperparameters(
    0.008, {"predcls": 0.4, "sgcls": 0.2, "sgdet": 0.1}, {"predcls": 24_000, "sgcls": 24_000, "sgdet": 25_000}
)
CONTEXT_HYPERPARAMETERS = Hyperparameters(
    0.006, {"predcls": 0.4, "sgcls": 0.3, "sgdet": 0.2}, {"predcls": 20_000, "sgcls": 28_000, "sgdet": 36_000}
)


class KVCD(RelationModel):
    """Knowledge-based model with visual contextual dependency: the paper's "Ctx", with a milder correction.

    The paper's own correction, ``strength=1, keep_relatedness=False``, loses most of the recall.

    Args:
        backbone: Where appearance comes from: "detector" for the detector's feature maps, a timm model's
            name, or None for box geometry in its place. By default the detector's maps if it is a FasterRCNN.
        detector: Supplies the objects. By default, given boxes.
        knowledge: Look up each object's word vector. False is the paper's baseline "B".
        dependency: Which auxiliary losses are added, and which inputs the correction averages.
        averaged: The inputs to average, if not those that go with ``dependency``.
        strength: The factor on the second pass in ``V - V1``.
        keep_relatedness: Let the correction choose among predicates, but not whether a pair is related.
        fusion: How the head combines the subject, the object and the pair features.
        prior_weight: The factor on the log frequency prior at test time. The paper has none.
        balance: From 0, for the best recall, to 1, for the best mean recall. It does not affect training.
        hidden_channels: The width of the recurrent layers.
        pair_channels: The width of the appearance or pair geometry features, and of the fusion.
        image_size: The height and width, or one side for both, at which a timm backbone sees images.
        max_pairs: The maximum number of pairs that training samples in an image, up to a quarter of
            them related.
        pair_budget: Outside training, score only this many of an image's likeliest pairs. By default, all.
        loss_weights: The factors on the visual, context, object and relation losses (Eq. 15).
        dropout: By default, Table 1's for the task.
        steps: Training stops after this many steps, if not sooner. By default, Table 1's for the task.
        optimizer: The paper's SGD at a constant rate, or AdamW with warm-up and cosine decay for short runs.
        lr: The learning rate for new layers. By default, Table 1's.
        pretrained_lr: The learning rate for a timm backbone.
        weight_decay: The optimiser's.
    """

    def __init__(
        self,
        backbone: str | None = "auto",
        *,
        detector: Detector | None = None,
        knowledge: bool = True,
        dependency: Dependency = "ctx",
        averaged: list[Averaged] | None = None,
        strength: float = 0.25,
        keep_relatedness: bool = True,
        fusion: Fusion = "product",
        prior_weight: float = 0.0,
        balance: float = 0.0,
        hidden_channels: int = 512,
        pair_channels: int = 4096,
        image_size: int | tuple[int, int] = (600, 800),
        max_pairs: int = 1024,
        pair_budget: int | None = None,
        loss_weights: tuple[float, float, float, float] = (1.0, 1.0, 1.0, 1.0),
        dropout: float | None = None,
        steps: int | None = None,
        optimizer: Literal["sgd", "adamw"] = "sgd",
        lr: float | None = None,
        pretrained_lr: float = 1e-5,
        weight_decay: float = 1e-4,
    ) -> None:
        require_one_of("dependency", dependency, tuple(AVERAGED))
        require_one_of("optimizer", optimizer, ("sgd", "adamw"))
        if backbone == "auto":
            backbone = "detector" if isinstance(detector, FasterRCNN) else "resnet50.a1_in1k"
        features: list[Features] = [Layout(pair_channels=pair_channels)]
        if backbone is not None:
            appearance = Appearance(backbone, masked=False, image_size=image_size, out_channels=pair_channels)
            features = [appearance, Layout(pair_channels=0, frame="image")]
        visual, context, object_, relation = loss_weights
        losses: list[Loss] = [CrossEntropyLoss(relation), ObjectLoss(object_)]
        losses += [VisualLoss(visual)] if "vis" in dependency else []
        losses += [ContextLoss(context)] if "ctx" in dependency else []
        hyperparameters, pairs = (
            KNOWLEDGE_HYPERPARAMETERS if dependency == "none" else CONTEXT_HYPERPARAMETERS,
            SampledPairs(max_pairs),
        )
        super().__init__(
            detector=detector,
            features=features,
            contexts=[KnowledgeContext(hidden_channels, knowledge, dropout or 0.0)],
            pairs=pairs if pair_budget is None else PrunedPairs(pairs, pair_budget),
            head=WithPrior(ProductHead(pair_channels, fusion), prior_weight),
            losses=losses,
            counterfactual=Counterfactual(
                AVERAGED[dependency] if averaged is None else averaged, strength, keep_relatedness
            ),
            balance=balance,
            lr=hyperparameters.lr if lr is None else lr,
            pretrained_lr=pretrained_lr,
            weight_decay=weight_decay,
        )
        self.hyperparameters, self.dropout, self.steps = hyperparameters, dropout, steps
        self.optimizer_name = optimizer

    def configure_optimizers(self) -> OptimizerLRScheduler:
        if self.optimizer_name == "adamw":
            optimizer = optim.AdamW(self.parameter_groups(), weight_decay=self.weight_decay)
            return add_cosine_schedule(
                optimizer, min(self.trainer.estimated_stepping_batches, self._last_step)
            )
        return optim.SGD(self.parameter_groups(), momentum=0.9, weight_decay=self.weight_decay)

    def on_fit_start(self) -> None:
        super().on_fit_start()
        if self.dropout is None:
            self.contexts[0].dropout.p = self.hyperparameters.dropout[self.data.task]

    def on_train_batch_end(self, *_: Any) -> None:
        if self.trainer.global_step >= self._last_step:
            self.trainer.should_stop = True

    @property
    def _last_step(self) -> int:
        return self.steps or self.hyperparameters.steps[self.data.task]
