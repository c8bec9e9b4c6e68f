"""A pair context outside the package, with a loss of its own, trained on Shapes."""

import torch
from pytorch_lightning import Trainer
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from torch_geometric.utils import scatter

from vrdgraph import RelationModel, SceneDataModule, Vocabulary
from vrdgraph.parts import Channels, Objects, PairContext


class GatedMessagePassing(PairContext):
    """Passes messages from the pairs to their subjects and objects, and back to the pairs.

    A gate weights each pair's message. It is trained to predict whether the pair is related.

    Args:
        gate_weight: The factor on the gate's loss.
    """

    def __init__(self, gate_weight: float = 0.1) -> None:
        super().__init__()
        self.gate_weight = gate_weight

    def build(self, vocabulary: Vocabulary, channels: Channels) -> Channels:
        width, self.num_predicates = channels.pairs, len(vocabulary.predicates)
        self.gate = nn.Linear(width, 1)
        self.update = nn.Sequential(nn.Linear(2 * width, width), nn.GELU())
        return channels  # the widths are unchanged

    def forward(self, objects: Objects, pairs: Tensor, pair_features: Tensor) -> tuple[Objects, Tensor]:
        gate_logits = self.gate(pair_features)  # [E, 1]
        if objects.targets is not None:  # in training only
            is_related = objects.targets.to_multi_hot(pairs, self.num_predicates).any(dim=1, keepdim=True)
            loss = binary_cross_entropy_with_logits(gate_logits, is_related.float(), reduction="sum")
            objects.add_loss("gate", self.gate_weight * loss / max(pairs.size(1), 1))

        messages = gate_logits.sigmoid() * pair_features
        # For each pair, the mean message of the pairs with its subject, and of those with its object.
        means = [scatter(messages, index, dim_size=len(objects), reduce="mean")[index] for index in pairs]
        return objects, pair_features + self.update(torch.cat(means, dim=1))


if __name__ == "__main__":
    torch.manual_seed(0)
    model, data = RelationModel(pair_contexts=[GatedMessagePassing()]), SceneDataModule()
    trainer = Trainer(max_epochs=3, default_root_dir="runs/own_pair_context")
    trainer.fit(model, data)
    print(f"gate loss {trainer.logged_metrics['train/gate']:.3f}")
    (metrics,) = trainer.validate(model, data, verbose=False)
    print(f"R@20 {metrics['val/R@20']:.2f}")
