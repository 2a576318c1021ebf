"""The channel-independent strategy."""

from torch import Tensor, nn

from varicast.batch import Batch


class Independent(nn.Module):
    """Show `net` each variate as a window of its own, with the calendar of the whole window."""

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, batch: Batch) -> Tensor:
        windows, _, variates = batch.past.shape
        shared = (field.repeat_interleave(variates, 0) for field in batch[1:])
        forecast = self.net(Batch(batch.past.mT.flatten(0, 1)[..., None], *shared))
        return forecast.reshape(windows, variates, -1).mT
