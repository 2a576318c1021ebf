"""A search sees validation alone, resumes, and ends in a winner and its preset."""

import json
import re
import shlex
from pathlib import Path

import pytest
from helpers import PAUSABLE, TINY, use_model
from pytest import approx

import varicast
from varicast.runs.folder import read_records

OUT = Path("multirun_outputs/default")


def trials():
    return [json.loads(path.read_bytes()) for path in sorted(OUT.glob("trials/*/result.json"))]


@pytest.fixture
def bowl(frame_r):
    """On flat data, one step of SGD takes an error of 1 to 1 - 2 lr."""
    frame_r.assign(a=1, b=2, c=3).to_csv("flat.csv", index=False)
    file = ["dataset=csv", "dataset.path=flat.csv", "seq_len=24", "pred_len=12", "batch_size=1000"]
    step = ["optimizer=sgd", "precision=32", "trainer.max_epochs=1", "jobs=0", "logger=none"]
    return [*file, *use_model("Offset"), *step]


def test_the_winner_alone_is_tested_and_becomes_a_preset(cli, bowl):
    code, out, _ = cli(
        "train", "-m", *bowl, "optimizer.lr=0.1,0.4,0.8", "search.trials=9", "seed=1,2"
    )
    assert code == 0
    assert sorted(trial["val"]["mse"] for trial in trials()) == approx([0.04, 0.36, 0.64], rel=1e-4)
    assert {(trial["test"], trial["seed"]) for trial in trials()} == {(None, 1)}
    found = [
        (r["seed"], r["config"]["optimizer"]["lr"], r["test"]["mse"]) for r in read_records(OUT)
    ]
    assert found == [(1, 0.4, approx(0.04, rel=1e-4)), (2, 0.4, approx(0.04, rel=1e-4))]
    preset = shlex.split(re.search("as a preset: (.*)", out)[1])
    assert varicast.train([*bowl, *preset])["id"] == read_records(OUT)[0]["id"]


def test_an_interrupted_search_goes_on_and_can_be_extended(bowl):
    search = [*bowl, "optimizer.lr=tag(log,interval(1e-4,1))", PAUSABLE]
    varicast.sweep([*search, "search.trials=2"])
    first = trials()
    assert first[0]["config"]["optimizer"]["lr"] == 1e-4  # the configured value
    Path("pause-1-0").write_text("interrupt")
    with pytest.raises(KeyboardInterrupt):
        varicast.sweep([*search, "search.trials=4"])
    [winner] = varicast.sweep([*search, "search.trials=4"])
    assert (len(trials()), trials()[:2], len(list(OUT.glob("trials/*/")))) == (4, first, 4 + 1)
    assert winner["val"]["mse"] == min(trial["val"]["mse"] for trial in trials())


def test_bad_trials_are_pruned(bowl):
    slow = ["trainer.max_epochs=3", "optimizer.momentum=0", "optimizer.schedule=constant"]
    varicast.sweep([*bowl, *slow, "optimizer.lr=interval(0.01,0.4)", "search.trials=8"])
    pruned, whole = (
        [t["config"]["optimizer"]["lr"] for t in trials() if t["epochs"] == n] for n in (1, 3)
    )
    assert len(pruned) + len(whole) == 8
    assert max(pruned) < max(whole)


@pytest.mark.slow
def test_each_model_and_horizon_gets_its_own_search_side_by_side():
    space = ["seq_len=8,16", "model.moving_avg=int(interval(3,7))", "search.trials=2", "jobs=2"]
    records = varicast.sweep([*TINY, "model=dlinear,rlinear", "pred_len=4,8", *space])
    assert sorted((r["model"], r["pred_len"]) for r in records) == [
        ("dlinear", 4),
        ("dlinear", 8),
        ("rlinear", 4),
        ("rlinear", 8),
    ]
    for record in records:
        own = [
            t
            for t in trials()
            if (t["model"], t["pred_len"]) == (record["model"], record["pred_len"])
        ]
        assert record["val"]["mse"] == approx(min(t["val"]["mse"] for t in own))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-m optimizer.lr=interval(0,1)", "Add search.trials"),
        ("-m seed=1,2 search.trials=3", "needs keys to search"),
        ("search.trials=3", "needs -m"),
        ("-m model.d_modle=8,16 search.trials=3", "Did you mean model.d_model?"),
    ],
)
def test_mistakes(cli, words, message):
    code, _, err = cli("train", *words.split())
    assert (code, message in err) == (2, True), err
