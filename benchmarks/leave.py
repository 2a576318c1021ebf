"""For timing a command's start. It stands apart so that it imports nothing more."""

import os

from pytorch_lightning import Callback


class AtFirstStep(Callback):
    def on_train_batch_start(self, *_):
        os._exit(0)
