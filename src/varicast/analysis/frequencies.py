"""JTFT's learned frequencies over the spectrum of its input."""

import pandas as pd
import torch

from varicast.analysis.run import AnalysedRun, Finding
from varicast.errors import NotApplicable
from varicast.layers.cosine import CosineTransform
from varicast.layers.norm import InstanceNorm
from varicast.reporting.pictures import COLOURS, panels

_WINDOWS = 1024


def frequencies(run: AnalysedRun) -> Finding:
    transform = next((m for m in run.model.modules() if isinstance(m, CosineTransform)), None)
    if transform is None:
        raise NotApplicable("the model learns no frequencies")
    # The transform runs over patches, in half-cycles per patch, and folds back beyond 1.
    folded = 1 - (transform.frequencies.detach() % 2 - 1).abs()
    learned = (folded / (2 * transform.stride)).sort().values

    origins, grid = run.evenly_spaced(_WINDOWS), torch.fft.rfftfreq(run.shape.seq_len)
    amplitude = torch.zeros_like(grid)
    for batch, _ in run.batches("spectrum", origins):
        spectra = torch.fft.rfft(InstanceNorm.fit_apply(batch.past)[1].mT, norm="forward")
        amplitude += 2 * spectra.abs().mean(1).sum(0) / len(origins)

    figure, [[axes]] = panels(1, 1, (8, 3.8))
    shown = (grid > 0) & (grid <= max(1.3 * float(learned.max()), 4 / run.shape.seq_len))
    axes.plot(grid[shown], amplitude[shown], ".-", color=COLOURS[0], label="the data's spectrum")
    lines = {"color": COLOURS[1], "linewidth": 1, "transform": axes.get_xaxis_transform()}
    axes.vlines(learned, 0, 0.85, label="learned frequencies", **lines)  # type: ignore[arg-type]
    axes.set(
        xlabel="frequency (cycles per step)", ylabel="mean amplitude, normalised windows", ylim=0
    )
    axes.set_title("Learned frequencies over the spectrum of the look-back")
    axes.legend(frameon=False, ncols=2, loc="upper right")
    spectrum = pd.DataFrame({"cycles_per_step": grid, "amplitude": amplitude})
    return Finding(figure, {"cycles_per_step": learned.tolist()}, {"spectrum": spectrum})
