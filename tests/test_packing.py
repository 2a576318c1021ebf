"""Sharing a machine among jobs, on mocked cards, and what happens when memory runs out."""

from collections import Counter
from types import SimpleNamespace

import pytest
import torch
from helpers import TINY, settings, use_model

import varicast
from varicast.devices.free import Card
from varicast.sweeps import pool, preload
from varicast.sweeps.packing import Machine, Need, need_of

GB = 10**9


class Simulation:
    """Runs a pool on pretended workers. A job takes as many ticks as it has gigabytes."""

    def __init__(self, monkeypatch, machine, needs, jobs=None, fails_in_company=()):
        self.running, self.history, self.attempts, self.records = {}, [], [], {}
        self.fails_in_company = fails_in_company
        device = torch.device("cuda" if machine.cards else "cpu")
        monkeypatch.setattr(pool, "placement_of", lambda _: SimpleNamespace(device=device))
        monkeypatch.setattr(pool, "this_machine", lambda with_cards: machine)
        monkeypatch.setattr(pool, "need_of", lambda settings: settings.need)
        monkeypatch.setattr(preload.WorkerFactory, "worker", self.worker)
        monkeypatch.setattr(pool, "wait", self.wait)
        plans = [
            SimpleNamespace(
                number=n, job=SimpleNamespace(settings=SimpleNamespace(need=need, isolate=False))
            )
            for n, need in enumerate(needs)
        ]
        self.pool = pool.Pool(plans, jobs)
        self.pool.run(
            self.start, lambda planned, record: self.records.update({planned.number: record})
        )

    def worker(self, environment):
        worker = SimpleNamespace(
            environment=environment, alive=True, connection=object(), stop=lambda: None
        )
        worker.receive = lambda: worker.record
        return worker

    def start(self, worker, planned, shares_device):
        need, card = planned.job.settings.need, worker.environment.get("CUDA_VISIBLE_DEVICES")
        fails = shares_device and planned.number in self.fails_in_company
        worker.record = {"status": "failed", "out_of_memory": True} if fails else {"status": "ok"}
        self.attempts.append(planned.number)
        self.running[worker.connection] = [
            max(need.card, need.host) // GB,
            planned.number,
            card,
            need,
        ]

    def wait(self, connections, timeout):
        self.history.append([tuple(job[1:]) for job in self.running.values()])
        ticks = min(job[0] for job in self.running.values())
        for job in self.running.values():
            job[0] -= ticks
        return [key for key in connections if not self.running[key][0] and self.running.pop(key)]


def cards(*sizes):
    return [Card(index, f"card{index}", size * GB) for index, size in enumerate(sizes)]


def test_a_mixed_sweep_keeps_four_cards_busy_and_overfills_none(monkeypatch):
    sizes = [39, 39, 39, 39, 9, 33, 17, 2, 2, 9, 39, 17, 33, 2, 9, 2] * 2
    needs = [Need(2 * GB, size * GB) for size in sizes]
    run = Simulation(monkeypatch, Machine(16, 64 * GB, cards(40, 40, 40, 40)), needs)
    assert sorted(run.records) == list(range(32))
    started = set()
    for moment in run.history:
        held = Counter()
        for number, card, need in moment:
            held[card] += need.card
            started.add(number)
        assert max(held.values()) <= 40 * GB
        assert len(held) == 4 or len(started) == 32
    assert max(map(len, run.history)) > 4


@pytest.mark.parametrize(
    ("cores", "gigabytes", "sizes", "jobs", "at_once", "threads"),
    [
        (8, 64, (), None, 8, 1),
        (8, 5, (), None, 2, 4),
        (8, 1, (), None, 1, 8),
        (64, 99, (), None, 16, 4),
        (8, 64, (), 3, 3, 2),
        (16, 64, (80,), None, 4, 4),
        (16, 64, (80,), 8, 8, 2),
        (16, 64, (5, 80), None, 6, 2),
        (16, 7, (80, 80), None, 3, 2),
    ],
)
def test_how_many_run_at_once(monkeypatch, cores, gigabytes, sizes, jobs, at_once, threads):
    needs = [Need(2 * GB, 2 * GB if sizes else 0)] * 16
    run = Simulation(monkeypatch, Machine(cores, gigabytes * GB, cards(*sizes)), needs, jobs)
    assert max(map(len, run.history)) == at_once
    assert f"{threads} thread" in str(run.pool)


def test_a_job_too_large_for_any_card_gets_the_largest_to_itself(monkeypatch):
    needs = [Need(GB, 2 * GB), Need(GB, 99 * GB), Need(GB, 2 * GB)]
    run = Simulation(monkeypatch, Machine(8, 64 * GB, cards(10, 40)), needs)
    for moment in run.history:
        on_largest = [number for number, card, _ in moment if card == "card1"]
        assert on_largest == [1] or 1 not in [number for number, _, _ in moment]


@pytest.mark.parametrize("sizes", [(), (80,)])
def test_a_job_that_runs_out_of_memory_is_tried_again_alone(monkeypatch, sizes):
    needs = [Need(n * GB, n * GB if sizes else 0) for n in (1, 2, 3)]
    run = Simulation(monkeypatch, Machine(8, 64 * GB, cards(*sizes)), needs, fails_in_company=[0])
    assert run.attempts == [0, 1, 2, 0]
    assert [number for number, _, _ in run.history[-1]] == [0]
    assert {record["status"] for record in run.records.values()} == {"ok"}


def test_the_need_follows_the_real_shapes():
    def need(*words):
        return need_of(
            settings("trainer.accelerator=cpu", "precision=32", "preset=none", *words)
        ).host

    narrow, wide, wider = (need(f"dataset.variates={n}", "attention=flow") for n in (100, 200, 400))
    assert wider - wide == pytest.approx(2 * (wide - narrow), rel=0.05)
    assert need("model=naive") < need("model=itransformer") < narrow


GREEDY = [*TINY, *use_model("Greedy"), "precision=32", "optimizer.lr=0.01"]


def test_a_batch_that_does_not_fit_is_split_to_the_same_update():
    whole, split = varicast.train(GREEDY), varicast.train([*GREEDY, "+model.most=8"])
    assert split["notes"] == ["Memory was short, so each batch was taken in 4 parts."]
    assert split["train_steps"] == whole["train_steps"]
    assert split["test"]["mse"] == pytest.approx(whole["test"]["mse"], rel=1e-5)


def test_a_batch_is_not_split_where_that_would_change_the_update():
    with pytest.raises(varicast.UserError, match="batch_size=32 does not fit in memory"):
        varicast.train([*GREEDY, "+model.most=8", "+model.batch_norm=true"])


@pytest.mark.slow
def test_a_sweep_ends_with_a_finished_run_after_running_out_of_memory():
    records = varicast.sweep([*GREEDY, "+model.most=16,1000", "jobs=2"])
    assert [(record["status"], len(record["notes"])) for record in records] == [
        ("ok", 1),
        ("ok", 0),
    ]
