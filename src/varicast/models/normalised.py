"""Instance normalisation round any model."""

from torch import Tensor, nn

from varicast.batch import Batch
from varicast.layers.norm import InstanceNorm


class Normalised(nn.Module):
    """Show `net` each window at mean 0 and deviation 1, and undo that on its forecast."""

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, batch: Batch) -> Tensor:
        norm, past = InstanceNorm.fit_apply(batch.past)
        if batch.covariates.shape[-1]:
            batch = batch._replace(covariates=InstanceNorm.fit_apply(batch.covariates)[1])
        return norm.undo(self.net(batch._replace(past=past)))
