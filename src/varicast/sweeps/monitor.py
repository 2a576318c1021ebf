"""Follow a sweep through its runs' folders, wherever the runs are."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn
from rich.table import Column

from varicast.reporting import terminal
from varicast.runs.folder import Record
from varicast.sweeps.planned import Planned


class Monitor:
    """Collects each run's record, and announces it as soon as it exists."""

    def __init__(self, plans: Sequence[Planned], *, show: bool) -> None:
        self._plans = plans
        self._records: dict[int, Record] = {}
        self._console = terminal.console(quiet=not show)
        self._lock = threading.Lock()

    @property
    def records(self) -> list[Record]:
        return [
            self._records[id(planned)] for planned in self._plans if id(planned) in self._records
        ]

    def unreported(self) -> list[Planned]:
        return [planned for planned in self._plans if id(planned) not in self._records]

    def report(self, planned: Planned, record: Record | None, *, announce: bool = True) -> None:
        if record is None:
            return
        with self._lock:
            announce = announce and id(planned) not in self._records
            self._records[id(planned)] = record
            if announce:
                count = f"[{len(self._records)}/{len(self._plans)}]"
                self._console.print(
                    f"{count} {planned.label}: {terminal.outcome(record)}", soft_wrap=True
                )

    @contextmanager
    def watching(self, *, results: bool) -> Iterator[None]:
        """Poll the folders, with a bar for the sweep and one for each running job.

        With `results`, a record that appears in a folder is reported too.
        """
        self._folders = [planned.folder() for planned in self._plans]
        # A failure of an earlier command is no news.
        self._earlier = [folder.read() for folder in self._folders]
        name = TextColumn(
            "{task.description}", markup=False, table_column=Column(no_wrap=True, max_width=60)
        )
        state = TextColumn("{task.fields[state]}", markup=False)
        columns = (name, BarColumn(20), state, TimeElapsedColumn())
        hidden = not self._console.is_terminal
        bars = Progress(
            *columns, console=self._console, transient=True, auto_refresh=False, disable=hidden
        )
        tasks = {-1: bars.add_task("sweep", total=len(self._plans), state="")}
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
        for index, (planned, folder) in enumerate(zip(self._plans, self._folders, strict=True)):
            if (
                results
                and id(planned) not in self._records
                and (record := folder.read()) != self._earlier[index]
            ):
                self.report(planned, record)
            if id(planned) in self._records:
                if index in tasks:
                    bars.remove_task(tasks.pop(index))
                continue
            with suppress(OSError, ValueError):
                share, state = folder.progress.read_text().split(" ", 1)
                if index not in tasks:
                    tasks[index] = bars.add_task(planned.label, total=1, state="")
                bars.update(tasks[index], completed=float(share), state=state)
        done = len(self._records)
        bars.update(
            tasks[-1], completed=done, state=f"{done}/{len(self._plans)} runs", refresh=True
        )
