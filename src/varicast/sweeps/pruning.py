"""A search's journal, and the callback through which its trials stop early."""

from pathlib import Path

import optuna
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage
from pytorch_lightning import Callback, LightningModule, Trainer


def open_study(journal: Path, seed: int = 0) -> optuna.Study:
    """Any process that sees the file can open it."""
    storage = JournalStorage(JournalFileBackend(str(journal), JournalFileOpenLock(str(journal))))
    pruner = optuna.pruners.MedianPruner(n_startup_trials=3)
    study = optuna.create_study(
        storage=storage, study_name="search", pruner=pruner, load_if_exists=True
    )
    # A resumed search must not repeat its first random draws.
    study.sampler = optuna.samplers.TPESampler(
        seed=(seed + len(study.trials)) % 2**32, n_startup_trials=8, constant_liar=True
    )
    return study


class Pruning(Callback):
    """Stops a trial whose validation MSE is behind the median of finished trials at that epoch."""

    def __init__(self, journal: str, trial: int) -> None:
        self._journal, self._number = Path(journal), trial

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        # The journal holds one study, so a trial's number is its id.
        self._trial = optuna.Trial(open_study(self._journal), self._number)
        optuna.logging.set_verbosity(verbosity)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.sanity_checking:
            return
        prune = False
        if trainer.is_global_zero:
            self._trial.report(float(trainer.callback_metrics["val/mse"]), trainer.current_epoch)
            ends = trainer.should_stop or trainer.current_epoch + 1 == trainer.max_epochs
            if prune := not ends and self._trial.should_prune():
                self._trial.set_user_attr("pruned", True)
        trainer.should_stop |= trainer.strategy.broadcast(prune)
