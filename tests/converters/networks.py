"""Small random networks, of the layers that users' models have and in the ways that they write them."""

import random

import torch
from torch import nn
from torch.nn import functional as F

from tests.tiny import enliven

CLASSES = 6


class Layer(nn.Module):
    """`function(x, *parts)`, where the parts are modules."""

    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


def conv_norm(inputs, outputs, size, **settings):
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, bias=False, **settings), nn.BatchNorm2d(outputs))


def rirb(width, padding_first=False):
    first, second = (1, 0) if padding_first else (0, 1)
    convs = nn.Conv2d(width, 2 * width, 1, padding=first), nn.Conv2d(2 * width, 2 * width, 3, padding=second)
    return Layer(lambda x, body: body(x) + x, nn.Sequential(*convs, nn.Conv2d(2 * width, width, 1)))


def repvgg(width, stride=1, groups=1):
    branches = [conv_norm(width, width, size, stride=stride, padding=size // 2, groups=groups) for size in (3, 1)]
    return Layer(lambda x, *parts: sum(part(x) for part in parts), *branches, *[nn.BatchNorm2d(width)] * (stride == 1))


def repsr(width):
    branches = (nn.Sequential(conv_norm(width, 2 * width, 3, padding=1), nn.Conv2d(2 * width, width, 1)) for _ in "ab")
    return Layer(lambda x, first, second: first(x) + second(x) + x, *branches)


def ecb(width):
    def bordered(x, conv):
        y, bias = F.pad(conv(x), (1, 1, 1, 1)), conv.bias.view(1, -1, 1, 1)
        y[:, :, :1], y[:, :, -1:], y[:, :, :, :1], y[:, :, :, -1:] = bias, bias, bias, bias
        return y

    def block(x, plain, expand, squeeze, mix):
        sobel = torch.tensor([[1.0, 0, -1], [2, 0, -2], [1, 0, -1]]).to(x).expand(width, 1, 3, 3)
        return plain(x) + squeeze(bordered(x, expand)) + F.conv2d(bordered(x, mix), 0.1 * sobel, groups=width) + x

    return Layer(
        block,
        nn.Conv2d(width, width, 3, padding=1),
        nn.Conv2d(width, 2 * width, 1),
        nn.Conv2d(2 * width, width, 3),
        nn.Conv2d(width, width, 1),
    )


def convolution(pick, width):
    settings = {"dilation": pick([1, 1, 2, (1, 2)]), "groups": pick([1, 1, 2, width]), "bias": pick([True, False])}
    if pick([True, False]):
        settings |= {"padding": "same", "padding_mode": pick(["zeros", "reflect", "replicate", "circular"])}
    else:
        settings |= {"padding": pick([2, (2, 1)]), "stride": pick([1, 2, (2, 1)])}
    return nn.Conv2d(width, width, pick([2, 3, 3, (1, 3)]), **settings)


def activation(pick, width):
    slopes = nn.PReLU(width)
    nn.init.uniform_(slopes.weight, -0.2, 0.5)
    written_out = Layer(lambda x: x * torch.tanh(F.softplus(x)))
    plain = nn.ReLU(inplace=True), nn.ReLU6(), nn.LeakyReLU(0.1), nn.ELU(), nn.GELU(), nn.SiLU(), nn.Hardswish()
    return pick([*plain, nn.PReLU(), slopes, nn.Mish(), written_out, nn.Tanh()])


def shuffle(pick, width):
    factor, taps = pick([2, 3, 4]), pick([3, 5, 9])
    up = nn.Conv2d(width, 2 * factor**2, 1), nn.PixelShuffle(factor), activation(pick, 2)
    return nn.Sequential(*up, nn.Conv2d(2, 3, taps, padding=taps // 2), nn.ReLU(), nn.Conv2d(3, width, factor, factor))


def resize(pick, width):
    mode, size = pick(["nearest", "bilinear", "bicubic", "area"]), pick([{"size": (7, 15)}, {"scale_factor": (1, 1.5)}])
    smooth = pick([{"align_corners": True}, {"antialias": True}, {}]) if mode.startswith("bi") else {}
    return Layer(lambda x: F.interpolate(x, mode=mode, **size, **smooth))


def pool(pick, width):
    return pick(
        [
            nn.MaxPool2d(2, (2, 1), (0, 1)),
            nn.MaxPool2d(3, 2, 1, ceil_mode=True),
            nn.MaxPool2d((1, 2), ceil_mode=True),
            nn.AvgPool2d((1, 2)),
            nn.AvgPool2d(3, 1, 1),
        ]
    )


def gated(pick, width):
    squeeze = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(width, width, 1), pick([nn.Sigmoid(), nn.Hardsigmoid()]))
    return Layer(lambda x, gate: x * gate(x), squeeze)


def residual(pick, width):
    body = nn.Sequential(conv_norm(width, width, 3, padding=1), nn.ReLU(), conv_norm(width, width, 3, padding=1))
    return Layer(lambda x, body: body(x).add_(x).relu_(), body)


def branching(pick, width):
    parts = nn.Conv2d(width, width // 2, 1), nn.Conv2d(width // 2, width // 2, 3, padding=1)
    return Layer(lambda x, all_, half: torch.cat([all_(x), half(x.chunk(2, 1)[1])], 1).softmax(1), *parts)


def norm(pick, width):
    return pick([nn.BatchNorm2d(width), nn.GroupNorm(2, width), nn.InstanceNorm2d(width, affine=True)])


def fusable(pick, width):
    blocks = rirb(width), rirb(width, True), repsr(width), ecb(width)
    return pick([*blocks, repvgg(width), repvgg(width, stride=2), repvgg(width, groups=width)])


def recurrence(pick, width):
    is_bidirectional, is_batch_first = pick([True, False]), pick([True, False])
    settings = {"bidirectional": is_bidirectional, "batch_first": is_batch_first, "bias": pick([True, True, False])}
    rnn = pick([nn.LSTM, nn.GRU])(width, width // (1 + is_bidirectional), pick([1, 2]), **settings)
    return Layer(lambda x, rnn: rnn(x)[0] if is_batch_first else rnn(x.transpose(0, 1))[0].transpose(0, 1), rnn)


def attention(pick, width):
    def by_matmul(q, k, v):
        q, k, v = (part.transpose(1, 2) for part in (q, k, v))
        return ((q @ k.mT / 2).softmax(-1) @ v).transpose(1, 2)

    def by_einsum(q, k, v):
        return torch.einsum("bhij,bjhd->bihd", (torch.einsum("bihd,bjhd->bhij", q, k) * 0.5).softmax(3), v)

    def linear(q, k, v):
        q, k = F.elu(q) + 1, F.elu(k) + 1
        total = torch.einsum("bthd,bhd->bth", q, k.sum(1))[..., None]
        return torch.einsum("bthd,bhde->bthe", q, torch.einsum("bthd,bthe->bhde", k, v)) / (total + 1e-3)

    def block(x, norm, qkv, output):
        return x + output(attend(*qkv(norm(x)).reshape(*x.shape[:2], 3, 2, -1).unbind(2)).flatten(2))

    attend = pick([by_matmul, by_einsum, linear])
    return Layer(block, nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.Linear(width, width))


def transformer(pick, width):
    settings = {"activation": pick(["relu", "gelu"]), "norm_first": pick([True, False])}
    return nn.TransformerEncoderLayer(width, 2, 2 * width, batch_first=True, **settings)


def along_time(pick, width):
    body = nn.Sequential(nn.Conv1d(width, width, 3, padding=1), nn.BatchNorm1d(width), activation(pick, width))
    return Layer(lambda x, body: body(x.transpose(1, 2)).transpose(1, 2), body)


def token_norm(pick, width):
    written_out = Layer(lambda x: (x - x.mean(-1, keepdim=True)) / (x.std(-1, keepdim=True) + 0.1))
    return pick(
        [nn.LayerNorm(width, 0.01), nn.LayerNorm(width, 0.01, bias=False), nn.RMSNorm(width, 0.01), written_out]
    )


IMAGE_LAYERS = [convolution, convolution, fusable, shuffle, resize, pool, gated, residual, branching, norm]
SEQUENCE_LAYERS = [recurrence, recurrence, attention, transformer, along_time, token_norm]
TO_SEQUENCES = [
    lambda x: x.mean(2).transpose(1, 2),
    lambda x: F.adaptive_avg_pool2d(x.permute(0, 3, 1, 2), (None, 1)).squeeze(3),
    lambda x: x[:, :, -1].permute(0, 2, 1),
    lambda x: x.amax(2).permute(0, 2, 1),
]


def random_network(seed, width=8):
    """N x 3 x 24 x 24 -> logits. It has three layers on images and two on sequences."""
    torch.manual_seed(seed)
    pick, layers = random.Random(seed).choice, [nn.Conv2d(3, width, 3, padding=1), nn.ReLU()]
    for _ in range(3):
        layers += [pick(IMAGE_LAYERS)(pick, width), pick([activation(pick, width), nn.Identity()])]
    layers += [Layer(pick(TO_SEQUENCES)), *(pick(SEQUENCE_LAYERS)(pick, width) for _ in range(2))]
    network = nn.Sequential(*layers, nn.Linear(width, CLASSES))
    for name, weight in network.named_parameters():
        if weight.ndim > 1 and "weight_hh" not in name:  # torch's default would let the image's signal die
            nn.init.normal_(weight, std=1.2 * weight[0].numel() ** -0.5)
    return enliven(network).eval()
