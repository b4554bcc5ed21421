"""The CRNN recognizer (Shi, Bai and Yao), with the layer names of the standard crnn.pth."""

from dataclasses import dataclass

from torch import Tensor, nn

# Convolution -> the max-pool after it, as (stride, padding). The last two keep the width.
POOLS = {0: ((2, 2), (0, 0)), 1: ((2, 2), (0, 0)), 3: ((2, 1), (0, 1)), 5: ((2, 1), (0, 1))}


@dataclass(frozen=True)
class CrnnConfig:
    """The defaults are the standard CRNN."""

    channels: tuple[int, ...] = (64, 128, 256, 256, 512, 512, 512)
    hidden: int = 256
    stages: int = 2
    batch_norms: tuple[int, ...] = (2, 4, 6)  # the convolutions that have one


class RecurrentStage(nn.Module):
    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.rnn = nn.LSTM(inputs, hidden, bidirectional=True, batch_first=True)
        self.embedding = nn.Linear(2 * hidden, outputs)

    def forward(self, steps: Tensor) -> Tensor:
        return self.embedding(self.rnn(steps)[0])


class CRNN(nn.Module):
    """N x 1 x 32 x 100 grey -> N x 26 x classes logits."""

    def __init__(self, config: CrnnConfig, classes: int) -> None:
        super().__init__()
        self.config, self.classes = config, classes
        self.cnn = nn.Sequential()
        for index, (inputs, outputs) in enumerate(zip((1, *config.channels[:6]), config.channels, strict=True)):
            conv = nn.Conv2d(inputs, outputs, 3, padding=1) if index < 6 else nn.Conv2d(inputs, outputs, 2)
            self.cnn.add_module(f"conv{index}", conv)
            if index in config.batch_norms:
                self.cnn.add_module(f"batchnorm{index}", nn.BatchNorm2d(outputs))
            self.cnn.add_module(f"relu{index}", nn.ReLU())
            if index in POOLS:
                self.cnn.add_module(f"pool{index}", nn.MaxPool2d(2, *POOLS[index]))
        widths = [config.channels[-1], *[config.hidden] * (config.stages - 1), classes]
        self.rnn = nn.Sequential(
            *(RecurrentStage(widths[i], config.hidden, widths[i + 1]) for i in range(config.stages))
        )

    def columns(self, grey: Tensor) -> Tensor:
        """The convolutions' features, one step a column."""
        return self.cnn(grey).permute(0, 2, 3, 1).flatten(1, 2)

    def forward(self, grey: Tensor) -> Tensor:
        return self.rnn(self.columns(grey))
