"""Follow a sweep through its runs' folders, wherever the runs are."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn
from rich.table import Column

from varicast.reporting import terminal
from varicast.runs.folder import Record, RunFolder
from varicast.sweeps.planned import Planned


class Monitor:
    """Collects each run's record, and announces it as soon as it exists."""

    def __init__(self, plans: Sequence[Planned], *, show: bool, total: int | None = None) -> None:
        """`total` counts the jobs that will be added too."""
        self._plans, self._total = list(plans), total or len(plans)
        self._records: dict[int, Record] = {}
        self._watched: dict[int, tuple[RunFolder, Record | None]] = {}
        """Each job's folder, with the record of an earlier command, which is no news."""
        self._console = terminal.console(quiet=not show, stderr=True)
        self._lock = threading.Lock()

    @property
    def records(self) -> list[Record]:
        return [record for _, record in self.reported()]

    def reported(self) -> list[tuple[Planned, Record]]:
        return [(p, self._records[id(p)]) for p in self._plans if id(p) in self._records]

    def unreported(self) -> list[Planned]:
        return [planned for planned in self._plans if id(planned) not in self._records]

    def add(self, planned: Planned) -> None:
        self._watch(planned)
        self._plans.append(planned)

    def _watch(self, planned: Planned) -> None:
        folder = planned.folder()
        self._watched[id(planned)] = (folder, folder.read())

    def report(self, planned: Planned, record: Record | None, *, announce: bool = True) -> None:
        if record is None:
            return
        with self._lock:
            announce = announce and id(planned) not in self._records
            self._records[id(planned)] = record
            if announce:
                count = f"[{len(self._records)}/{self._total}]"
                line = f"{count} {planned.label}: {terminal.outcome(record)}"
                self._console.print(line, soft_wrap=True)

    @contextmanager
    def watching(self, *, results: bool) -> Iterator[None]:
        """Poll the folders, with a bar for the sweep and one for each running job.

        With `results`, a record that appears in a folder is reported too.
        """
        for planned in self.unreported():
            self._watch(planned)
        narrow = Column(no_wrap=True, max_width=60)
        name = TextColumn("{task.description}", markup=False, table_column=narrow)
        state = TextColumn("{task.fields[state]}", markup=False)
        columns = (name, BarColumn(20), state, TimeElapsedColumn())
        hidden = not self._console.is_terminal
        bars = Progress(
            *columns, console=self._console, transient=True, auto_refresh=False, disable=hidden
        )
        tasks = {0: bars.add_task("sweep", total=self._total, state="")}
        stop = threading.Event()

        def watch() -> None:
            while not stop.wait(0.5):
                self._poll(bars, tasks, results)

        thread = threading.Thread(target=watch, daemon=True)
        with bars:
            thread.start()
            try:
                yield
            finally:
                stop.set()
                thread.join()
                self._poll(bars, tasks, results)

    def _poll(self, bars: Progress, tasks: dict[int, TaskID], results: bool) -> None:
        for planned in self.unreported():
            folder, earlier = self._watched[id(planned)]
            if results and (record := folder.read()) != earlier:
                self.report(planned, record)
            with suppress(OSError, ValueError):
                share, state = folder.progress.read_text().split(" ", 1)
                if id(planned) not in tasks:
                    tasks[id(planned)] = bars.add_task(planned.label, total=1, state="")
                bars.update(tasks[id(planned)], completed=float(share), state=state)
        for key in tasks.keys() & set(self._records):
            bars.remove_task(tasks.pop(key))
        done = len(self._records)
        bars.update(tasks[0], completed=done, state=f"{done}/{self._total} runs", refresh=True)
