"""Train CDDN on Shapes, print its test table, and draw one predicted scene graph into runs/demo.png."""

from pathlib import Path

import vrdgraph
from vrdgraph.cli.lightning import main as lightning
from vrdgraph.data import write_shapes

runs = Path("runs")
shapes = runs / "shapes"
if not (shapes / "test.jsonl").exists():
    write_shapes(shapes)

config = Path(__file__).parent / "configs" / "shapes.yaml"
lightning(
    ["fit", f"--config={config}", f"--data.root={shapes}", f"--trainer.default_root_dir={runs / 'demo'}"]
)

newest = max(runs.glob("demo/*/checkpoints/best.ckpt"), key=lambda path: path.stat().st_mtime)
model = vrdgraph.RelationModel.load_from_checkpoint(newest)

truth = vrdgraph.read_scenes(shapes / "test.jsonl")[0]
scene = model.predict(shapes / truth.image, boxes=truth.boxes, labels=truth.labels)
vrdgraph.draw(scene).savefig(runs / "demo.png")
print(f"Drawing: {runs / 'demo.png'}")
