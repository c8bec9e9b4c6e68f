"""All recalls at all K."""

import generated
from measure import Cost, measure_calls, measure_command, print_row

from tests import reference
from vrdgraph import write_scenes
from vrdgraph.metrics import SceneGraphMetrics, scene_graph_metrics
from vrdgraph.structures.flat import FlatScenes
from vrdgraph.structures.names import Names
from vrdgraph.vocabulary import seen_triplets

IMAGES, BATCH = 26_446, 32


def benchmark_recalls(directory, device):
    truth, train = generated.make_scenes(IMAGES), generated.make_scenes(5000, seed=1)
    preds, seen = list(generated.make_predictions(truth)), seen_triplets(train)
    for count, protocol in ((100, "vg"), (IMAGES // 10, "vrd"), (IMAGES, "vg")):
        given, results = (preds[:count], truth[:count]), {}
        options = {"protocol": protocol, "match": "triplet", "ks": (20, 50, 100), "seen": seen}

        def store_result(name, function, given=given, options=options, results=results):
            return lambda: results.update({name: function(*given, **options)})

        (cost,) = measure_calls(store_result("ours", scene_graph_metrics))
        (plain,) = measure_calls(store_result("plain", reference.compute_recalls), warm=False, seconds=1)
        assert all(abs(x - results["plain"][key]) < 1e-6 for key, x in results["ours"].items())
        print_row(
            f"`scene_graph_metrics`, {count:,} images, `{protocol}`", cost, "the plain reference", plain
        )

    names = Names(), Names(f"predicate {i}" for i in range(50))
    metric = SceneGraphMetrics(names[1].spellings, seen=seen).to(device)
    batches = [
        (
            FlatScenes.from_predictions(preds[i : i + BATCH], *names).to(device),
            FlatScenes.from_scenes(truth[i : i + BATCH], *names, seen).to(device),
        )
        for i in range(0, IMAGES, BATCH)
    ]
    (flat,) = measure_calls(lambda: [metric.update(*batch) for batch in batches], warm=False)
    print_row(
        f"`SceneGraphMetrics`, {IMAGES:,} images in batches of {BATCH}", flat, "the plain reference", plain
    )

    if device == "cpu":
        for name, scenes in (("test", truth), ("train", train), ("predictions", preds)):
            write_scenes(scenes, directory / f"{name}.jsonl")
        command_cost = measure_command(
            "vrdgraph", "evaluate", directory, directory / "predictions.jsonl", "--train", directory
        )
        reading = "import json, sys; all(json.loads(line) for file in sys.argv[1:] for line in open(file))"
        both = Cost(
            plain.seconds + measure_command("python", "-c", reading, *directory.glob("*.jsonl")).seconds
        )
        print_row(
            f"`vrdgraph evaluate`, {IMAGES:,} images", command_cost, "`json` and the plain reference", both
        )
