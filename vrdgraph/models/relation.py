"""The LightningModule that connects the parts, logs, and sets up optimisation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

import torch
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn

from vrdgraph.checkpoint.serialization import from_config, to_config
from vrdgraph.checkpoint.transfer import inherit_vectors, transfer_weights
from vrdgraph.data.readers.base import Split
from vrdgraph.errors import InputError
from vrdgraph.models.base import SceneModel
from vrdgraph.models.evaluation import Evaluation, name_metrics
from vrdgraph.models.pair_stage import PairStage
from vrdgraph.models.schedule import add_cosine_schedule
from vrdgraph.parts import (
    Channels,
    Context,
    Counterfactual,
    Detector,
    Features,
    GivenBoxes,
    Head,
    Layout,
    Loss,
    MLPHead,
    NeighbourAttention,
    PairContext,
    Pairs,
    Part,
    RelatednessLoss,
    SampledPairs,
    WithoutRepeats,
    WordVectors,
)
from vrdgraph.parts.balance import check_balance, rebalance_scores
from vrdgraph.structures.batch import Batch, Inputs, Output
from vrdgraph.structures.flat import FlatScenes
from vrdgraph.structures.objects import Objects
from vrdgraph.vocabulary import Vocabulary

P = TypeVar("P", bound=Part)


class RelationModel(SceneModel):
    """Finds the relations in an image with interchangeable parts.

    The defaults are the recommended model, which needs no pixels. Add ``FrozenAppearance`` to the features to
    use them. It takes no class counts: ``trainer.fit`` builds the layers for the data's vocabulary.

    Args:
        detector: Supplies the objects. By default, ``GivenBoxes``.
        features: Compute features of objects and pairs. By default, ``WordVectors`` and ``Layout``.
        contexts: Refine the objects' features, in order. By default, ``NeighbourAttention``.
        pairs: Selects the pairs to score. By default, a sample in training and all otherwise.
        pair_contexts: Refine the features of objects and pairs together, in order. By default, none.
        head: Scores the predicates. By default, ``MLPHead`` inside ``WithoutRepeats``.
        losses: What training minimises. By default, ``RelatednessLoss``.
        counterfactual: Corrects the logits outside training. By default, none.
        balance: From 0, for the best recall, to 1, for the best mean recall. It does not affect training.
        lr: AdamW's peak learning rate for new layers. It decays to 0 over the run.
        pretrained_lr: The same for pretrained layers.
        weight_decay: AdamW's weight decay.
    """

    monitor = "val/R@100"
    mutable_attributes = ("balance", "lr", "pretrained_lr", "weight_decay")
    predicate_counts: Tensor  # [P] in the training set

    def __init__(
        self,
        *,
        detector: Detector | None = None,
        features: list[Features] | None = None,
        contexts: list[Context] | None = None,
        pairs: Pairs | None = None,
        pair_contexts: list[PairContext] | None = None,
        head: Head | None = None,
        losses: list[Loss] | None = None,
        counterfactual: Counterfactual | None = None,
        balance: float = 0.0,
        lr: float = 2e-3,
        pretrained_lr: float = 1e-5,
        weight_decay: float = 0.05,
    ) -> None:
        super().__init__()
        features = [WordVectors(128), Layout(64, 192)] if features is None else features
        contexts = [NeighbourAttention()] if contexts is None else contexts
        pairs, head = pairs or SampledPairs(64, 0.75), head or WithoutRepeats(MLPHead())
        losses = [RelatednessLoss()] if losses is None else losses
        if type(self).__init__ is RelationModel.__init__:  # so that new defaults cannot change a stored model
            self.record_arguments(features=features, contexts=contexts, pairs=pairs, head=head, losses=losses)
        self.detector = _check_part(detector or GivenBoxes(), Detector)
        self.features, self.contexts = _check_parts(features, Features), _check_parts(contexts, Context)
        self.pairs, self.pair_contexts = (
            _check_part(pairs, Pairs),
            _check_parts(pair_contexts or (), PairContext),
        )
        self.head, self.losses = _check_part(head, Head), _check_parts(losses, Loss)
        if not any(loss.trains_logits for loss in self.losses):
            raise InputError("None of the losses trains the head. Add RelatednessLoss or RankingLoss.")
        self.counterfactual = None if counterfactual is None else _check_part(counterfactual, Counterfactual)
        check_balance(balance)
        self.balance = balance
        self.lr, self.pretrained_lr, self.weight_decay = lr, pretrained_lr, weight_decay

    # The pipeline

    def forward(self, inputs: Inputs, targets: FlatScenes | None = None) -> Output:
        """Score pairs of objects.

        Args:
            inputs: A batch of ``B`` images.
            targets: Their truth, in training only. The parts can read it.

        Returns:
            The objects, ``[2, E]`` pairs and their ``[E, P]`` logits.
        """
        detected = self.detector(inputs if targets is None else replace(inputs, targets=targets))
        if targets is not None:
            targets = detected.align_targets(targets, background=len(self.vocabulary.objects))
        initial = detected = replace(detected, targets=targets, losses=dict(detected.losses))
        for part in self.features:
            initial = part(initial)
        objects = self._apply_contexts(initial)
        pairs = self.pairs(objects, targets) if inputs.pairs is None else inputs.pairs

        counterfactual_objects = None
        if self.counterfactual is not None and not self.training:
            counterfactual_objects = self.counterfactual.imagine(initial, objects, self._apply_contexts)
        in_chunks = not self.training and targets is None  # a loss may need all pair features
        scored = self._get_pair_stage().score_pairs(objects, pairs, counterfactual_objects, in_chunks)
        if self.counterfactual is not None and self.training:
            self.counterfactual.track(initial, scored.initial_features)

        pair_targets = None
        if targets is not None:
            pair_targets = targets.to_multi_hot(pairs, scored.logits.size(1))
            for name, term in self.pairs.losses(objects, targets).items():
                scored.objects.add_loss(name, term)
        is_related = inputs.pairs is not None
        return Output(
            scored.objects, pairs, scored.logits, scored.features, detected, targets, is_related, pair_targets
        )

    def scores(self, output: Output) -> Tensor:
        """Compute the scores that rank the triplets.

        Args:
            output: The result of ``forward``.

        Returns:
            ``[E, P]`` on a log scale.
        """
        logits = output.logits.float()
        for loss in self.losses:
            logits = loss.normalise(logits, output.related)
        logits = rebalance_scores(logits, self.predicate_counts, self.balance)
        return self.head.scores(replace(output, logits=logits))

    def shown(self, scores: Tensor) -> Tensor:
        """Convert scores to the values that a predicted scene holds.

        Args:
            scores: Log-scale scores of any shape.

        Returns:
            Probabilities if a loss sets ``gives_probabilities``, and otherwise ``scores``.
        """
        return scores.exp() if any(loss.gives_probabilities for loss in self.losses) else scores

    def decode(self, inputs: Inputs, top: int, features: bool = False) -> FlatScenes:
        output = self(inputs)
        ranked = output.objects.rank_relations(output.pairs, self.scores(output), top)
        assert ranked.relation_scores is not None
        ranked.relation_scores = self.shown(ranked.relation_scores)
        if features:
            ranked.object_features = output.objects.joined()
            ranked.relation_features = self._get_pair_stage().embed_pairs(output, ranked.pairs)
        return ranked

    def _apply_contexts(self, objects: Objects) -> Objects:
        for part in self.contexts:
            objects = part(objects)
        return objects

    def _get_pair_stage(self) -> PairStage:
        return PairStage(
            self.features, self.pair_contexts, self.head, self.counterfactual, self._pair_channels
        )

    # Building

    @property
    def needs_pixels(self) -> bool:
        return any(part.needs_pixels for part in self._get_parts())

    @property
    def caches_pixels(self) -> bool:
        return all(part.caches_pixels for part in self._get_parts() if part.needs_pixels)

    @property
    def detector_labels(self) -> Sequence[str]:
        return self.detector.labels

    def make_layers(self, vocabulary: Vocabulary) -> None:
        self.register_constant("predicate_counts", torch.tensor(vocabulary.predicate_counts()))
        channels = Channels()
        for part in (self.detector, *self.features):
            channels = part.build(vocabulary, channels)
        if self.counterfactual is not None:
            self.counterfactual.build(vocabulary, channels)  # it averages the contexts' input
        self._pair_channels = channels.pairs
        for part in (*self.contexts, self.pairs, *self.pair_contexts, self.head, *self.losses):
            channels = part.build(vocabulary, channels)
            self._pair_channels = max(self._pair_channels, channels.pairs)

    def load_pretrained(self) -> None:
        for part in self._get_parts():
            part.load_pretrained()

    def build_for_training(self) -> None:
        super().build_for_training()
        if (vocabulary := inherit_vectors(self.vocabulary, self.data.vocabulary)) != self.vocabulary:
            needs_pretrained = self._needs_pretrained
            try:
                transfer_weights(self, vocabulary)
            finally:
                self._needs_pretrained = needs_pretrained

    def on_fit_start(self) -> None:
        with torch.random.fork_rng(devices=[]):  # a resumed run's generator state is already restored
            rebuilt = from_config(to_config(self))
        if to_config(rebuilt._get_parts()) != to_config(self._get_parts()):
            raise InputError(
                "The model's parts were changed after it was constructed, so its checkpoints would not load. "
                "Pass the parts to RelationModel, or change them in a subclass's __init__."
            )
        super().on_fit_start()

    def _get_parts(self) -> list[Part]:
        return [module for module in self.modules() if isinstance(module, Part)]

    # Training

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = torch.optim.AdamW(self.parameter_groups(), weight_decay=self.weight_decay)
        return add_cosine_schedule(optimizer, self.trainer.estimated_stepping_batches)

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Group the trainable parameters for an optimiser.

        Returns:
            The new parameters with ``lr``, and the pretrained ones with ``pretrained_lr``.
        """
        pretrained = {parameter for part in self._get_parts() for parameter in part.pretrained_parameters()}
        trainable = [parameter for parameter in self.parameters() if parameter.requires_grad]
        return [
            {"params": [p for p in trainable if p not in pretrained], "lr": self.lr},
            {"params": [p for p in trainable if p in pretrained], "lr": self.pretrained_lr},
        ]

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        output = self(batch.inputs, batch.targets)
        terms = [
            (name, loss.weight, x) for loss in self.losses for name, x in loss(output, output.targets).items()
        ]
        # The two dicts are one, unless a part has constructed new `Objects`.
        part_losses = output.detected.losses | output.objects.losses
        terms += [(name, 1.0, x) for name, x in part_losses.items()]
        return self.total_loss(terms, batch)

    # Evaluation

    def on_validation_epoch_start(self) -> None:
        self._start_evaluation("val", self.trainer.val_dataloaders)

    def on_test_epoch_start(self) -> None:
        self._start_evaluation("test", self.trainer.test_dataloaders)

    def validation_step(self, batch: Batch, batch_idx: int, dataloader_idx: int = 0) -> None:
        if batch.scenes:  # in a distributed run, a process's last batch may be padding only
            output = self(batch.inputs)
            self._evaluations[dataloader_idx].update(output, self.scores(output), batch)

    def on_validation_epoch_end(self) -> None:
        self._finish_evaluation()

    def on_test_epoch_end(self) -> None:
        self._finish_evaluation()

    def _start_evaluation(self, split: Split, loaders: Any) -> None:
        with_prior = self.trainer.state.fn != "fit"
        name, protocol = self.data.describe_dataset(split, self), self.data.protocol
        self._evaluations = [
            Evaluation(loader.dataset, self.vocabulary, name, split, protocol, with_prior).to(self.device)
            for loader in loaders
        ]

    def _finish_evaluation(self) -> None:
        self.results = [result for evaluation in self._evaluations for result in evaluation.compute_results()]
        self.log_dict(name_metrics(self.results), sync_dist=True, reduce_fx="max")  # equal on all processes


def _check_part(part: P, kind: type[Part]) -> P:
    if not isinstance(part, kind):
        raise InputError(f"Expected an instance of vrdgraph.parts.{kind.__name__}; got {part!r}.")
    return part


def _check_parts(parts: Sequence[Part], kind: type[Part]) -> Any:
    # Any, because ModuleList is not generic in the type of its items.
    return nn.ModuleList(_check_part(part, kind) for part in parts)
