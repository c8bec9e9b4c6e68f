"""What a pair budget costs in recall, on vg_sample's scenes with over 30 objects."""

from common import get_flags, parse_arguments, print_header, print_row, train_seeds

from vrdgraph import RelationModel
from vrdgraph.data import open_dataset
from vrdgraph.inference.prediction import predict_scenes
from vrdgraph.metrics import scene_graph_metrics

ALL = 10**6
BUDGETS = {"val": (ALL, 512, 320, 256, 128), "test": (ALL, 320)}  # the choice is made on the first

if __name__ == "__main__":
    options = parse_arguments(__doc__, BUDGETS)
    reader, keys = open_dataset(options.data / "vg_sample"), ["R@50", "R@100", "mR@100"]
    scenes = [scene for scene in reader.read(options.study) if len(scene.labels) > 30]
    print_header(f"Model, on {len(scenes)} scenes | Budget", keys)
    for name, config in (("KVCD", "vg150/kvcd_layout.yaml"), ("CDDN", "vrd/cddn_semantic.yaml")):
        checkpoints = train_seeds(
            options, *get_flags(options, config, "vg_sample"), f"--model.pair_budget={ALL}"
        )
        for budget in BUDGETS[options.study]:
            runs = []
            for model in map(RelationModel.load_from_checkpoint, checkpoints):
                model.pairs.budget = budget
                metrics = scene_graph_metrics(predict_scenes(model, scenes), scenes)
                runs.append({key: metrics[key].item() for key in keys})
            print_row(f"{name} | {'all' if budget == ALL else budget}", runs, keys)
