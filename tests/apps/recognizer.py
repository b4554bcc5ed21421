from torch import nn

ALPHABET = "ab é€\U0001d11e"  # the last takes two units of UTF-16


class Recognizer(nn.Module):
    """Untrained, but its best class changes along the line."""

    def __init__(self):
        super().__init__()
        self.columns = nn.Conv2d(3, len(ALPHABET) + 1, (24, 5), stride=5)

    def forward(self, image):
        return 20 * self.columns(image - 0.5).flatten(2).transpose(1, 2)
