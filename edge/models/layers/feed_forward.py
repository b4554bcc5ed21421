"""A Transformer's feed-forward block, with the authors' layer names."""

from torch import nn


class FeedForward(nn.Sequential):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.w_1 = nn.Linear(width, hidden)
        self.relu = nn.ReLU()
        self.dropout = nn.Dropout(0.1)
        self.w_2 = nn.Linear(hidden, width)
