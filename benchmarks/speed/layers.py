"""Our layers beside the libraries' nearest."""

import generated
import torch
from measure import measure_calls, print_row
from PIL import Image
from torch_geometric.nn import TAGConv

from vrdgraph import DetectionModel, Vocabulary
from vrdgraph.nn import DiffusionConv

CHANNELS, HOPS = 512, 3
GRAPHS = [(32, 5, 2), (256, 5, 2), (16, 20, 7), (8, 80, 27), (1, 1000, 8), (1, 10_000, 8), (1, 100_000, 8)]


def benchmark_diffusion(directory, device):
    torch.set_default_device(device)
    ours, baseline = DiffusionConv(CHANNELS, CHANNELS, HOPS), TAGConv(CHANNELS, CHANNELS, HOPS)
    for graphs, nodes, degree in GRAPHS:
        batch = torch.arange(graphs).repeat_interleave(nodes)
        target = torch.arange(len(batch)).repeat_interleave(degree)
        edges = torch.stack([batch[target] * nodes + torch.randint_like(target, nodes), target])
        x = torch.randn(len(batch), CHANNELS, requires_grad=True)

        def make_step(conv, x=x, edges=edges, **kwargs):
            return lambda: conv(x, edges, **kwargs).square().sum().backward()

        cost, baseline_cost = measure_calls(
            make_step(ours, batch=batch), make_step(baseline), warm=nodes < 10_000
        )
        print_row(
            f"`DiffusionConv`, {graphs} x {nodes:,} nodes, {degree} edges each",
            cost,
            "`TAGConv`",
            baseline_cost,
        )


@torch.no_grad()
def benchmark_detector(directory, device):
    model = (
        DetectionModel(pretrained=False)
        .build(Vocabulary.from_scenes(generated.make_scenes(500)))
        .to(device)
        .eval()
    )
    image, pixels = Image.new("RGB", (800, 600), "grey"), torch.full((3, 600, 800), 128.0, device=device)
    cost, baseline_cost = measure_calls(lambda: model.predict(image), lambda: model.network.rcnn([pixels]))
    print_row("`DetectionModel.predict`, one image", cost, "torchvision's own pass", baseline_cost)
