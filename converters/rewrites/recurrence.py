"""Bidirectional LSTMs and GRUs as one small step, repeated, that advances both directions at once."""

import torch
from torch import Tensor, nn

from converters.rewrites.layers import linear
from edge.models.replace import replace_modules


class Step(nn.Module):
    """Maps both directions' projected inputs and the state to the next state: forward rows, then backward rows."""

    states: int

    def __init__(self, rnn: nn.RNNBase) -> None:
        super().__init__()
        self.width = rnn.hidden_size
        self.ahead, self.back = (linear(weights[1], weights[3]) for weights in rnn.all_weights)

    def recur(self, hidden: Tensor) -> Tensor:
        half = len(hidden) // 2
        return torch.cat([self.ahead(hidden[:half]), self.back(hidden[half:])])

    def gate(self, gates: Tensor, index: int) -> Tensor:
        return gates[:, index * self.width : (index + 1) * self.width]


class LstmStep(Step):
    states = 2

    def forward(self, ahead: Tensor, back: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, ...]:
        gates = torch.cat([ahead, back]) + self.recur(hidden)
        opened = gates.sigmoid()
        cell = self.gate(opened, 1) * cell + self.gate(opened, 0) * self.gate(gates, 2).tanh()
        return self.gate(opened, 3) * cell.tanh(), cell


class GruStep(Step):
    states = 1

    def forward(self, ahead: Tensor, back: Tensor, hidden: Tensor) -> tuple[Tensor, ...]:
        projected, recurred = torch.cat([ahead, back]), self.recur(hidden)
        opened = (projected + recurred).sigmoid()
        candidate = (self.gate(projected, 2) + self.gate(opened, 0) * self.gate(recurred, 2)).tanh()
        return (candidate + self.gate(opened, 1) * (hidden - candidate),)


class Unrolled(nn.Module):
    """Stands in for a one-layer, bidirectional, batch-first RNN. The input projections are outside the loop."""

    def __init__(self, rnn: nn.RNNBase) -> None:
        super().__init__()
        self.ahead, self.back = (linear(weights[0], weights[2]) for weights in rnn.all_weights)
        step = LstmStep(rnn) if isinstance(rnn, nn.LSTM) else GruStep(rnn)
        self.step: nn.Module = step
        self.states, self.width = step.states, step.width

    def split(self, sequences: Tensor) -> list[Tensor]:
        """N x T x C -> T of N x C, as slices of one long row, which XNNPACK takes without a reshape for each."""
        flat, size = sequences.flatten(1), sequences.shape[2]
        return [flat[:, step * size : (step + 1) * size] for step in range(sequences.shape[1])]

    def join(self, steps: list[Tensor]) -> Tensor:
        return torch.cat(steps, 1).reshape(-1, len(steps), self.width)

    def forward(self, sequences: Tensor) -> tuple[Tensor, None]:
        batch = len(sequences)
        ahead, back = self.split(self.ahead(sequences)), self.split(self.back(sequences))
        # Zeros by arithmetic, because XNNPACK cannot make a tensor from nothing.
        state = [torch.cat([ahead[0], back[0]])[:, : self.width] * 0] * self.states
        outputs = []
        for inputs in zip(ahead, reversed(back), strict=True):
            state = self.step(*inputs, *state)
            outputs.append(state[0])
        return torch.cat([self.join(outputs)[:batch], self.join(outputs[::-1])[batch:]], 2), None


class UnrolledOnShortAxes(Unrolled):
    """Never lays the steps out in one row, which could pass the Neural Engine's reported limit of 16,384 an axis."""

    def split(self, sequences: Tensor) -> list[Tensor]:
        return [sequences[:, step] for step in range(sequences.shape[1])]

    def join(self, steps: list[Tensor]) -> Tensor:
        return torch.cat([step[:, None] for step in steps], 1)


def unroll_recurrences(model: nn.Module) -> nn.Module:
    return replace_modules(model, nn.RNNBase, Unrolled)


def unroll_recurrences_on_short_axes(model: nn.Module) -> nn.Module:
    return replace_modules(model, nn.RNNBase, UnrolledOnShortAxes)
