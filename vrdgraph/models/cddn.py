"""The context-dependent diffusion network."""

from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch.optim import Adam
from torch.optim.lr_scheduler import StepLR

from vrdgraph.errors import InputError
from vrdgraph.models.relation import RelationModel
from vrdgraph.parts import (
    AnnotatedPairs,
    Appearance,
    Context,
    Detector,
    Features,
    LinearHead,
    PrunedPairs,
    RankingLoss,
    SceneDiffusion,
    SemanticDiffusion,
    WithPrior,
    WordVectors,
)


class CDDN(RelationModel):
    """Context-Dependent Diffusion Network (Cui et al., 2018). The defaults are the paper's full model.

    Args:
        backbone: A timm model's name, "detector" for the detector's feature maps, or None for no appearance.
        detector: Supplies the objects. By default, given boxes.
        words: Whether to use the labels' word vectors.
        semantic_hops: Hops of diffusion of the word vectors on the semantic graph; 0 turns it off.
        scene_hops: Hops of diffusion of the appearance on the scene graph; 0 turns it off.
        channels: The width of the word features and of both diffusions' outputs.
        pretrained: Start the backbone from its published weights.
        stage: Which of the backbone's feature maps to use, counted back from -1.
        frozen_layers: How many of a pretrained backbone's first convolutions are frozen.
        image_size: The height and width, or one side for both, to which images are stretched.
        pool_size: The side of a pooled region.
        appearance_channels: The width of the two layers after RoI pooling.
        prior_weight: The factor on the log frequency prior at test time.
        prior_smoothing: The pseudo-count of each class pair in the prior.
        balance: From 0, for the best recall, to 1, for the best mean recall. It does not affect training.
        pair_budget: Outside training, score only this many of an image's likeliest pairs. By default, all.
        lr: Adam's learning rate for new layers.
        pretrained_lr: Its learning rate for pretrained layers.
        decay_epochs: Both rates fall tenfold after each this many epochs.
    """

    def __init__(
        self,
        backbone: str | None = "vgg16.tv_in1k",
        *,
        detector: Detector | None = None,
        words: bool = True,
        semantic_hops: int = 4,
        scene_hops: int = 1,
        channels: int = 256,
        pretrained: bool = True,
        stage: int = -2,
        frozen_layers: int = 5,
        image_size: int | tuple[int, int] = (600, 800),
        pool_size: int = 7,
        appearance_channels: int = 4096,
        prior_weight: float = 0.3,
        prior_smoothing: float = 10.0,
        balance: float = 0.0,
        pair_budget: int | None = None,
        lr: float = 1e-4,
        pretrained_lr: float = 1e-5,
        decay_epochs: int = 5,
    ) -> None:
        if backbone is None and not words:
            raise InputError("CDDN needs appearance or word vectors. Name a backbone, or set words to true.")
        features: list[Features] = []
        contexts: list[Context] = []
        if backbone is not None:
            features.append(
                Appearance(
                    backbone,
                    pretrained=pretrained,
                    stage=stage,
                    frozen_layers=frozen_layers,
                    image_size=image_size,
                    pool_size=pool_size,
                    out_channels=appearance_channels,
                )
            )
            if scene_hops:
                contexts.append(SceneDiffusion("appearance", scene_hops, channels))
        if words and semantic_hops:
            contexts.append(SemanticDiffusion(semantic_hops, channels))
        elif words:
            features.append(WordVectors(channels))
        super().__init__(
            detector=detector,
            features=features,
            contexts=contexts,
            pairs=AnnotatedPairs() if pair_budget is None else PrunedPairs(AnnotatedPairs(), pair_budget),
            head=WithPrior(LinearHead(), prior_weight, prior_smoothing),
            losses=[RankingLoss()],
            balance=balance,
            lr=lr,
            pretrained_lr=pretrained_lr,
        )
        self.decay_epochs = decay_epochs

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = Adam(self.parameter_groups())
        return [optimizer], [StepLR(optimizer, self.decay_epochs, gamma=0.1)]
