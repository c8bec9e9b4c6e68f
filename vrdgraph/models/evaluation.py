"""Scoring a model on one loader, beside the frequency prior."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn
from torchmetrics import MeanMetric, SumMetric

from vrdgraph.data.dataset import SceneDataset
from vrdgraph.metrics.classes import SceneGraphMetrics
from vrdgraph.metrics.matching import Match
from vrdgraph.metrics.report import format_metrics
from vrdgraph.metrics.state import KS
from vrdgraph.parts.prior import FrequencyPrior
from vrdgraph.structures.batch import Batch, Output
from vrdgraph.structures.scene import Protocol, Task
from vrdgraph.vocabulary import Vocabulary

# What papers on the VRD dataset call the tasks.
VRD_NAMES = {
    ("predcls", "triplet"): "predicate detection",
    ("sgdet", "triplet"): "relationship detection",
    ("sgdet", "phrase"): "phrase detection",
}


@dataclass(frozen=True)
class Result:
    """One table of metrics, as fractions. ``prior`` is empty during training."""

    dataset: str
    split: str
    task: Task
    protocol: Protocol
    match: Match
    num_images: int
    model: dict[str, float]
    prior: dict[str, float]
    label_accuracy: dict[str, float]  # in sgcls, of the model and of its detector

    def __str__(self) -> str:
        alias = VRD_NAMES.get((self.task, self.match)) if self.protocol == "vrd" else None
        task = f"{self.task} ({alias})" if alias else self.task
        rules = f"task {task}, protocol {self.protocol}, {self.match} match"
        title = f"{self.split}: {rules}, {self.num_images:,} images of {self.dataset}"
        text = format_metrics(
            title, {"model": self.model} | ({"frequency prior": self.prior} if self.prior else {})
        )
        accuracies = ", ".join(f"{source} {100 * x:.2f}" for source, x in self.label_accuracy.items())
        return f"{text}\nLabels correct, %: {accuracies}" if accuracies else text


class Evaluation(nn.Module):
    """The metrics of one dataset. The prior ranks the model's pairs, with the detector's own labels.

    Args:
        dataset: The scenes that are scored.
        vocabulary: The model's.
        dataset_name: The dataset's name in the tables.
        split: The split's name.
        protocol: The recall protocol.
        with_prior: Whether to add the frequency prior and the per-predicate recalls.
    """

    def __init__(
        self,
        dataset: SceneDataset,
        vocabulary: Vocabulary,
        dataset_name: str,
        split: str,
        protocol: Protocol,
        with_prior: bool,
    ) -> None:
        super().__init__()
        self.dataset_name, self.split, self.task, self.protocol = dataset_name, split, dataset.task, protocol
        self.image_count = SumMetric()  # counted, because limit_test_batches may stop early
        classifiers = ("model", "detector") if dataset.task == "sgcls" else ()
        self.label_accuracy: Any = nn.ModuleDict({source: MeanMetric() for source in classifiers})
        # Each protocol's literature has its own baseline: vg's counts how often two classes are unrelated.
        self.prior = FrequencyPrior(vocabulary, background=protocol == "vg") if with_prior else None
        # Phrase detection is a part of the vrd protocol, and applies to detected boxes only.
        self.matches: list[Match] = ["triplet"]
        if protocol == "vrd" and dataset.task == "sgdet":
            self.matches.append("phrase")
        self.metrics = nn.ModuleDict(
            {
                f"{source} {match}": SceneGraphMetrics(
                    dataset.predicates.spellings,
                    seen=dataset.seen,
                    protocol=protocol,
                    match=match,
                    per_predicate=with_prior,
                )
                for source in (("model", "prior") if with_prior else ("model",))
                for match in self.matches
            }
        )

    def update(self, output: Output, scores: Tensor, batch: Batch) -> None:
        """Add a batch.

        Args:
            output: The model's output.
            scores: ``[E, P]`` its scores.
            batch: The batch.
        """
        self.image_count.update(len(batch.scenes))
        detected, pairs = output.detected, output.pairs
        for source, metric in self.label_accuracy.items():
            metric.update(
                ((output.objects if source == "model" else detected).labels == batch.targets.labels).float()
            )
        candidates = {"model": (output.objects, scores)}
        if self.prior is not None:
            candidates["prior"] = (
                detected,
                self.prior(detected.labels[pairs]).log() + detected.log_confidence(pairs),
            )
        for source, (objects, values) in candidates.items():
            preds = objects.rank_relations(pairs, values, max(KS))
            for match in self.matches:
                self._get_metric(source, match).update(preds, batch.targets)

    def compute_results(self) -> list[Result]:
        """Compute the metrics of all batches.

        Returns:
            A table for each kind of match.
        """
        num_images = int(self.image_count.compute())
        return [
            Result(
                self.dataset_name,
                self.split,
                self.task,
                self.protocol,
                match,
                num_images,
                model=self._compute_metrics("model", match),
                prior=self._compute_metrics("prior", match),
                label_accuracy={
                    source: metric.compute().item() for source, metric in self.label_accuracy.items()
                },
            )
            for match in self.matches
        ]

    def _get_metric(self, source: str, match: Match) -> SceneGraphMetrics:
        metric = self.metrics[f"{source} {match}"]
        assert isinstance(metric, SceneGraphMetrics)
        return metric

    def _compute_metrics(self, source: str, match: Match) -> dict[str, float]:
        if source == "prior" and self.prior is None:
            return {}
        return {key: value.item() for key, value in self._get_metric(source, match).compute().items()}


def name_metrics(results: list[Result]) -> dict[str, float]:
    """Give the overall metrics their logging keys.

    Args:
        results: The tables of one evaluation, that of the datamodule's task first.

    Returns:
        Keys such as ``test/R@50`` for the first, and ``test/sgdet/R@50`` or ``test/phrase/R@50`` for
        the others.
    """
    metrics: dict[str, float] = {}
    for i, result in enumerate(results):
        prefix = f"{result.split}/" + ("phrase/" if result.match == "phrase" else "sgdet/" if i else "")
        metrics |= {prefix + key: value for key, value in result.model.items() if "/" not in key}
        if result.label_accuracy:
            metrics[f"{prefix}label_accuracy"] = result.label_accuracy["model"]
    return metrics
