import json
import re
from pathlib import Path

from helpers import COMPOSER, ROOT, TINY, settings

from varicast.config.checks import dotted_keys

PAGES = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]


def test_every_key_is_documented():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    choices = [
        f"{group}={name}" for group in ("model", "dataset") for name in COMPOSER.options(group)
    ]
    keys = set()
    for choice in choices:
        values = settings(choice, *["dataset.path=x"] * (choice == "dataset=csv")).model_dump()
        keys |= set(dotted_keys(values))
    internal = (
        r"choices|trainer|optimizer$|early_stopping$|model\.(_target_|inverted|attention|ablation)"
    )
    assert [key for key in keys if not re.match(internal, key) and f"`{key}`" not in text] == []


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), (page.name, target)


def test_adding_a_model_as_the_docs_say(cli):
    text = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
    python, yaml, command = re.findall(r"```\w*\n(.*?)```", text, re.DOTALL)
    Path("my_conf/model").mkdir(parents=True)
    Path("mynet.py").write_text(python)
    Path("my_conf/model/mine.yaml").write_text(yaml)
    code, out, _ = cli(*command.split()[1:], *TINY, "jobs=0")
    assert (code, "12 finished, 0 failed" in out) == (0, True)
    run = next(Path("multirun_outputs/default").glob("mine_*"))
    assert json.loads((run / "result.json").read_bytes())["params"] == 25 * 128 + 129 * 8
    assert cli("forecast", run, "--level", "80")[0] == 0
