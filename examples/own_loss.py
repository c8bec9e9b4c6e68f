"""A subclass of CDDN with a loss of its own, trained on Shapes, saved and loaded again."""

from pytorch_lightning import Trainer
from torch import Tensor

from vrdgraph import CDDN, RelationModel, SceneDataModule
from vrdgraph.parts import FlatScenes, Loss, Output


class LogitPenalty(Loss):
    """Keeps the logits small, which the ranking loss does not ask for."""

    trains_logits = False  # it cannot be a model's only loss

    def forward(self, output: Output, targets: FlatScenes) -> dict[str, Tensor]:
        return {"penalty": output.logits.square().sum() / max(output.logits.numel(), 1)}


class QuietCDDN(CDDN):
    def __init__(self, penalty: float = 0.1) -> None:
        super().__init__(backbone=None, lr=1e-3)
        self.losses.append(LogitPenalty(weight=penalty))


if __name__ == "__main__":
    trainer = Trainer(max_epochs=2, default_root_dir="runs/own_loss")
    trainer.fit(QuietCDDN(penalty=0.5), SceneDataModule())
    print(f"penalty: {trainer.logged_metrics['train/penalty']:.3f}")

    trainer.save_checkpoint("runs/own_loss/model.ckpt")
    model = RelationModel.load_from_checkpoint("runs/own_loss/model.ckpt")
    print(f"loaded a {type(model).__name__} with weight {model.losses[-1].weight}")
