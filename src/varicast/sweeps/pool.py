"""Run a sweep's jobs in worker processes on this machine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from multiprocessing.connection import wait
from typing import Any

import torch

from varicast.errors import UserError
from varicast.host import tune_own_process
from varicast.runs.folder import Record
from varicast.sweeps.packing import (
    MOST_PER_CARD,
    Machine,
    Need,
    Slot,
    find_slot,
    need_of,
    this_machine,
)
from varicast.sweeps.planned import Planned
from varicast.sweeps.preload import WorkerFactory, worker_factory
from varicast.sweeps.task import WORKER, command
from varicast.sweeps.worker import Worker
from varicast.training.trainer import placement_of

Start = Callable[[Worker, Planned, bool], None]
"""Send a job to a worker, and say whether it may share its device."""
More = Callable[[], list[Planned]]
"""Gives the jobs that follow from those that have ended."""


def run_in_worker(
    run: Callable[..., Record | None], arguments: tuple[Any, ...], shares_device: bool
) -> Record | None:
    """Call `run` with the arguments and the worker's `Command`."""
    tune_own_process()
    command.set(own := replace(WORKER, shares_device=shares_device))
    try:
        return run(*arguments, own)
    finally:
        torch.cuda.empty_cache()


@dataclass
class _Running:
    planned: Planned
    slot: Slot
    worker: Worker


class Pool:
    """Starts a job whenever there is room. One that runs out of memory is tried again alone."""

    def __init__(self, plans: Sequence[Planned], jobs: int | None) -> None:
        """Without a number of `jobs`, as many run at a time as fit."""
        self._waiting, self._alone = list(plans), set[int]()
        self._running: dict[Any, _Running] = {}
        self._idle: list[Worker] = []
        on_gpu = any(placement_of(p.job.settings).device.type == "cuda" for p in plans)
        self._machine: Machine = this_machine(with_cards=on_gpu)
        cores, cards = self._machine.cores, len(self._machine.cards)
        self._most_per_card = jobs or MOST_PER_CARD
        self.size = min(len(plans), jobs or min(cores, MOST_PER_CARD * cards or cores))
        if not (jobs or cards):  # where memory holds the number down, each job gets more threads
            slots: list[Slot] = []
            for planned in plans[: self.size]:
                slots += filter(None, [find_slot(self._machine, slots, self._need(planned))])
            self.size = len(slots)
        self._threads = max(1, cores // self.size)

    def __str__(self) -> str:
        cards = ", ".join(card.visible_as for card in self._machine.cards)
        how_many = f"up to {self.size} at a time, {self._threads} thread(s) each"
        return how_many + (f", on GPU {cards}" if cards else "")

    def run(
        self,
        start: Start,
        report: Callable[[Planned, Record], None],
        more: More = list,
        until: Callable[[], bool] = bool,
    ) -> None:
        """Run all jobs. Once `until` is true, those that are left are stopped and not reported."""
        with worker_factory() as factory:
            try:
                while (self._waiting or self._running) and not until():
                    while self._start_next(start, factory):
                        pass
                    self._stop_idle()  # their memory is not counted
                    factory.stop_spares()
                    for connection in wait(list(self._running), timeout=0.5):
                        self._finish(self._running.pop(connection), report)
                    self._waiting += more()
            finally:
                self._idle += (job.worker for job in self._running.values())
                self._stop_idle()

    def _need(self, planned: Planned) -> Need:
        need = need_of(planned.job.settings)
        if id(planned) not in self._alone:
            return need
        whole_card = max((card.free_memory for card in self._machine.cards), default=0)
        return need._replace(card=whole_card) if need.card else need._replace(exclusive=True)

    def _start_next(self, start: Start, factory: WorkerFactory) -> bool:
        if len(self._running) >= self.size:
            return False
        slots = [job.slot for job in self._running.values()]
        for index, planned in enumerate(self._waiting):
            need = self._need(planned)
            if slot := find_slot(self._machine, slots, need, most_per_card=self._most_per_card):
                del self._waiting[index]
                break
        else:
            return False
        # A fork's peak memory would leave out the libraries' pages that it never touches.
        worker = self._worker(slot, Worker if planned.job.settings.isolate else factory.worker)
        self._running[worker.connection] = _Running(planned, slot, worker)
        start(worker, planned, self.size > 1 and id(planned) not in self._alone)
        return True

    def _worker(self, slot: Slot, new: Callable[[dict[str, str]], Worker]) -> Worker:
        environment = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(self._threads))
        if slot.card and slot.need.pinned_to is None:
            environment["CUDA_VISIBLE_DEVICES"] = slot.card.visible_as
        for worker in self._idle:
            if worker.environment == environment and worker.alive:
                self._idle.remove(worker)
                return worker
        return new(environment)

    def _finish(self, job: _Running, report: Callable[[Planned, Record], None]) -> None:
        planned = job.planned
        try:
            record = job.worker.receive()
        except UserError as error:
            with planned.folder().lock():
                record = planned.fail(error)
        # After a failure, its CUDA context may be unusable.
        if planned.job.settings.isolate or (job.slot.card and record["status"] != "ok"):
            job.worker.stop()
        else:
            self._idle.append(job.worker)
        if record.get("out_of_memory") and self.size > 1 and id(planned) not in self._alone:
            self._alone.add(id(planned))
            self._waiting.append(planned)
        else:
            report(planned, record)

    def _stop_idle(self) -> None:
        while self._idle:
            self._idle.pop().stop()
