import pytest
import torch

from tests import reference
from vrdgraph.nn import DiffusionConv

both_paths = pytest.mark.parametrize("dense", [True, False])


def make_random_conv(out_channels=3, hops=3, **kwargs):
    conv = DiffusionConv(4, out_channels, hops, **kwargs).double()
    torch.nn.init.normal_(conv.weight)
    return conv


def make_random_graphs(sizes):
    """Directed, with loops and repeated edges. Nothing arrives at each graph's last node."""
    batch = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    edges = [
        torch.stack([torch.randint(n, (2 * n,)), torch.randint(n - 1, (2 * n,))]) + sum(sizes[:i])
        for i, n in enumerate(sizes)
        if n > 1
    ]
    edge_index = torch.cat(edges, dim=1)
    return torch.randn(len(batch), 4).double(), edge_index, torch.rand(edge_index.size(1)).double(), batch


@both_paths
@pytest.mark.parametrize("hops", [0, 1, 3])
@pytest.mark.parametrize(
    ("sizes", "settings"),
    [([5, 1, 7, 2], {}), ([5, 1, 7, 2], {"out_channels": 20, "bias": False}), ([6, 6], {"num_nodes": 6})],
)
def test_values_and_gradients_equal_the_dense_equation(dense, hops, sizes, settings, device):
    conv = make_random_conv(hops=hops, dense=dense, **settings).to(device)
    x, edge_index, weight, batch = (t.to(device) for t in make_random_graphs(sizes))
    leaves = [x.requires_grad_(), weight.requires_grad_(), *conv.parameters()]
    adjacency = x.new_zeros(len(x), len(x)).index_put((edge_index[1], edge_index[0]), weight, accumulate=True)
    graphs = [batch == i for i in range(len(sizes))]
    expected = torch.cat([reference.apply_diffusion(conv, x[g], adjacency[g][:, g]) for g in graphs])
    result = conv(x, edge_index, weight, batch)
    torch.testing.assert_close(result, expected)

    upstream = torch.randn_like(result)
    ours, theirs = (
        torch.autograd.grad(y, leaves, upstream, materialize_grads=True) for y in (result, expected)
    )
    torch.testing.assert_close(ours, theirs)


@both_paths
def test_a_worked_example(dense):
    conv = DiffusionConv(1, 3, hops=2, bias=False, dense=dense)
    torch.nn.init.eye_(conv.linear.weight)
    x, edge_index = torch.tensor([[4.0], [8.0], [1.0]]), torch.tensor([[0, 0, 1], [1, 2, 2]])
    assert conv(x, edge_index).tolist() == [[4, 4, 4], [8, 4, 4], [1, 6, 4]]
    assert conv(x, edge_index, torch.tensor([0.0, 1, 3])).tolist() == [[4, 4, 4], [8, 8, 8], [1, 7, 7]]


@both_paths
def test_node_order_does_not_matter_even_across_graphs(dense):
    conv = make_random_conv(dense=dense)
    x, edge_index, weight, batch = make_random_graphs([5, 3, 6])
    order = torch.randperm(len(x))
    shuffled = conv(x[order], order.argsort()[edge_index], weight, batch[order])
    torch.testing.assert_close(shuffled, conv(x, edge_index, weight, batch)[order])


@pytest.mark.parametrize(
    ("sizes", "passes_messages"), [([3] * 50, False), ([2000], True), ([200] + [2] * 50, True)]
)
def test_the_dense_path_is_selected_by_the_density_after_padding(sizes, passes_messages):
    conv, calls = make_random_conv(), []
    conv.register_propagate_forward_pre_hook(lambda *_: calls.append(1))
    conv(*make_random_graphs(sizes))
    assert bool(calls) == passes_messages


@both_paths
def test_bfloat16_autocast_stays_close(dense, device):
    conv = make_random_conv(dense=dense).float().to(device)
    x, edge_index, _, batch = (t.to(device) for t in make_random_graphs([5, 9]))
    with torch.autocast(device, torch.bfloat16):
        result = conv(x.bfloat16(), edge_index, batch=batch)
    torch.testing.assert_close(result.float(), conv(x.float(), edge_index, batch=batch), atol=0.05, rtol=0.05)


def test_fused_and_plain_messages_agree():
    conv, graphs, fused = make_random_conv(dense=False), make_random_graphs([5, 9]), []
    conv.register_message_and_aggregate_forward_hook(lambda *_: fused.append(1))
    expected = conv(*graphs)
    conv.fuse = False
    torch.testing.assert_close(conv(*graphs), expected)
    assert len(fused) == conv.hops


@both_paths
def test_no_nodes(dense):
    assert make_random_conv(dense=dense)(torch.zeros(0, 4).double(), torch.zeros(2, 0).long()).shape == (0, 3)


def test_per_node_weights_need_that_many_nodes():
    with pytest.raises(ValueError, match=r"num_nodes=6; got \[6, 5\]"):
        make_random_conv(num_nodes=6)(*make_random_graphs([6, 5]))


def test_an_edge_between_graphs_is_refused():
    with pytest.raises(ValueError, match="joins two graphs"):
        make_random_conv()(torch.zeros(2, 4), torch.tensor([[0], [1]]), batch=torch.tensor([0, 1]))
