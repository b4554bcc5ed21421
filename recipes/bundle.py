"""Make a trained checkpoint the bundled model, with a calibrated confidence: python -m recipes.bundle CKPT"""

import sys

import torch

import edge
from edge.checkpoints.loading import BUNDLED

# As trained, the model is too unsure. With its logits scaled by this, the mean confidence on the validation sets is
# the share that it reads exactly.
LOGIT_SCALE = 1.2

if __name__ == "__main__":
    model = edge.load(sys.argv[1])
    for parameter in model.recognizer.rnn[-1].get_submodule("embedding").parameters():
        parameter.detach().mul_(LOGIT_SCALE)
    edge.save(model, BUNDLED, torch.float16)
