"""PyTorch on the device against PyTorch on the CPU."""

import copy

import pytest
import torch
import triton
import triton.language as tl
from torch import nn

torch.backends.cudnn.enabled = False

MODELS = {
    "mlp": (lambda: [nn.Linear(20, 64), nn.ReLU(), nn.Linear(64, 64), nn.GELU(), nn.Linear(64, 5)], (32, 20)),
    "cnn": (
        lambda: [
            *(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(8, 8, 3), nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(32, 5)),
        ],
        (8, 3, 16, 16),
    ),
    "transformer": (
        lambda: [nn.TransformerEncoderLayer(32, 2, 64, dropout=0, batch_first=True), nn.Flatten(), nn.Linear(384, 5)],
        (4, 12, 32),
    ),
}


def train(model, x, labels):
    """The losses, and the last gradients."""
    optimizer, losses = torch.optim.SGD(model.parameters(), 0.05, momentum=0.5), []
    for _ in range(5):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses, [parameter.grad.cpu() for parameter in model.parameters()]


@pytest.mark.parametrize("name", MODELS)
def test_training_matches_the_cpus(name):
    torch.manual_seed(1)
    layers, shape = MODELS[name]
    model, x, labels = nn.Sequential(*layers()), torch.randn(shape), torch.randint(5, shape[:1])
    actual, expected = train(copy.deepcopy(model).cuda(), x.cuda(), labels.cuda()), train(model, x, labels)
    assert expected[0][-1] < expected[0][0]
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-4)


@triton.jit
def softmax_rows(source, target, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    places = tl.program_id(0) * width + columns
    row = tl.load(source + places, columns < width, -float("inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(target + places, powers / tl.sum(powers), columns < width)


def test_a_triton_kernel_runs():
    x = torch.randn(30, 200)
    result = torch.empty_like(x, device="cuda")
    softmax_rows[(30,)](x.cuda(), result, 200, 256)
    torch.testing.assert_close(result.cpu(), x.softmax(1))
