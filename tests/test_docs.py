import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from helpers import COMPOSER, ROOT, TINY, settings
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from varicast.config.checks import dotted_keys
from varicast.runs.folder import read_records

PAGES = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]


def commands(page):
    """The words after `varicast` of each command in a page's code blocks."""
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)
    blocks = [text for language, text in blocks if not language]
    lines = "".join(blocks).replace("\\\n", " ").replace("python train.py", "varicast train")
    split = (shlex.split(line, comments=True) for line in lines.splitlines())
    return [words[1:] for words in split if words[:1] == ["varicast"]]


def at_toy_size(word):
    key, _, values = word.partition("=")
    if key == "dataset" and values != "csv":
        return "dataset=demo"
    if word == "model=auto":  # it would download weights
        return "model=itransformer_plus"
    if key == "search.trials":
        return "search.trials=2"
    return "pred_len=4,8" if key == "pred_len" and values != "24" else word


@pytest.mark.parametrize(
    "page", ["README.md", "docs/own-data.md", "docs/sweeps.md", "docs/from-itransformer.md"]
)
def test_the_commands_of_the_guides_run(page, cli):
    dates = pd.date_range("2024", periods=400, freq="h")
    pd.DataFrame({"date": dates, "kw": dates.hour, "wind": dates.day}).to_csv(
        "load.csv", index=False
    )
    keys = {"store": [1, 2], "item": ["a", "b"], "date": pd.date_range("2024", periods=90)}
    sales = pd.MultiIndex.from_product(keys.values(), names=list(keys)).to_frame(index=False)
    sales = sales.assign(category=sales.item, promo=sales.index % 2, sales=sales.index % 7)
    sales.to_csv("sales.csv", index=False)
    run = None
    for words in commands(ROOT / page):
        words = [run if word == "RUN" else at_toy_size(word) for word in words]
        if words[0] == "train":
            words += ["seq_len=24", "trainer.max_steps=1", "jobs=0"]
            if "dataset=csv" not in words:
                words += ["dataset.rows=400", *["pred_len=8"] * ("pred_len=4,8" not in words)]
        code, out, err = cli(*words)
        assert (code, "Warning" in err) == (0, False), words
        run = next(iter(re.findall("Run folder: (.*)", out)), run)
    assert Path("tomorrow.csv").exists() or Path("multirun_outputs/default/results.tex").exists()


def test_the_commands_behind_the_figures_are_valid():
    found = [words for page in PAGES for words in commands(page) if words[0] == "train"]
    assert len(found) > 20
    for words in found:
        if not re.search("--config-dir|model=NAME|search.trials", " ".join(words)):
            assert COMPOSER.first_job([word for word in words[1:] if word != "-m"])


def test_every_key_is_documented():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    choices = [
        f"{group}={name}" for group in ("model", "dataset") for name in COMPOSER.options(group)
    ]
    choices.remove("model=tslib")  # its keys are another library's
    keys = set()
    for choice in choices:
        values = settings(choice, *["dataset.path=x"] * (choice == "dataset=csv")).model_dump()
        keys |= set(dotted_keys(values))
    nodes = r"logger\.|loss\.|.*_target_|model\.(inverted|attention|ablation|candidates\.)"
    internal = rf"choices|trainer|early_stopping$|{nodes}"
    assert [key for key in keys if not re.match(internal, key) and f"`{key}`" not in text] == []


def test_links_lead_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)", page.read_text(encoding="utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
                anchors = [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in titles]
                assert anchor in anchors, (page.name, file, anchor)


def test_adding_a_model_as_the_docs_say(cli):
    text = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
    python, yaml, command, *_ = re.findall(r"```\w*\n(.*?)```", text, re.DOTALL)
    Path("my_conf/model").mkdir(parents=True)
    Path("mynet.py").write_text(python)
    Path("my_conf/model/mine.yaml").write_text(yaml)
    code, out, _ = cli(*command.split()[1:], *TINY, "jobs=0")
    assert (code, "12 finished, 0 failed" in out) == (0, True)
    run = next(Path("multirun_outputs/default").glob("mine_*"))
    assert json.loads((run / "result.json").read_bytes())["params"] == 25 * 128 + 129 * 8
    assert cli("forecast", run, "--level", "80")[0] == 0


def test_adding_other_parts_as_the_docs_say(cli):
    text = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
    python, *files, command = re.findall(r"```\w*\n(.*?)```", text, re.DOTALL)[3:]
    Path("myparts.py").write_text(python)
    for content in files:
        path = Path(content.split()[1])
        path.parent.mkdir(parents=True)
        path.write_text(content)
    code, out, _ = cli(*shlex.split(command)[1:], *TINY, "trainer.max_epochs=1", "jobs=0")
    assert (code, "6 finished, 0 failed" in out) == (0, True)
    [own] = (r for r in read_records(Path("multirun_outputs")) if r["attention"] == "cosine")
    assert own["params"] == 52_680 - 2 * 65 * 64  # one linear map in each block, where two were
    assert own["val"]["loss"] < own["val"]["mse"] / 2  # as log cosh is
    assert len(EventAccumulator(own["folder"]).Reload().Scalars("weights/norm")) == 1
    assert cli("forecast", own["folder"])[0] == 0
