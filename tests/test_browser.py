"""The report and TensorBoard, as a browser shows them. Screenshots stay in each test's folder."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ODD_NAME, TINY, write_run
from playwright.sync_api import expect, sync_playwright

import varicast
from varicast.reporting.files import write_reports
from varicast.runs.windows import WindowSample

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    models = ["model=itransformer,jtft,naive", "pred_len=8,16", "jobs=0"]
    return folder, varicast.sweep([*TINY, *models, f"output_dir='{folder}'"])


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        # No name resolves, so that nothing leaves this machine.
        rule = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=[rule, "--disable-gpu"])
        yield browser.new_page(viewport={"width": 1700, "height": 1000})
        browser.close()


def test_the_report_can_be_explored_offline(sweep, page, tmp_path):
    folder, records = sweep
    shutil.copytree(folder, "out")
    write_run("model=naive", 0.4, name=ODD_NAME)
    alone = shutil.move(write_reports(tmp_path / "out")[0], tmp_path)
    shutil.rmtree("out")
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("dialog", lambda dialog: errors.append(dialog.message))
    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto(f"file://{alone}")
    expect(page.locator("h2").first).to_have_text("Leaderboard by MSE")
    text = page.inner_text("#scores")
    assert all(f"{record['test']['mse']:.3f}" in text for record in records)
    assert ODD_NAME in text
    assert page.evaluate("document.documentElement.scrollWidth") <= 1280

    page.select_option("#task", "demo")
    page.select_option("#horizon", "16")
    page.select_option("#variate", index=2)
    page.fill("#window", "3")
    page.screenshot(path="report.png", full_page=True)
    lines = dict(page.evaluate("forecast.data.map(line => [line.name, line.y])"))
    [run] = [r for r in records if (r["model"], r["pred_len"]) == ("jtft", 16)]
    sample = WindowSample.read(Path(run["folder"]))
    assert lines["JTFT"] == pytest.approx(sample.forecast[3, :, 2], abs=0.01)
    assert lines["Truth"][-16:] == pytest.approx(sample.truth[3, :, 2], abs=0.01)

    page.click("#models label:has-text('JTFT')")
    assert "JTFT" not in page.inner_text("main")
    rows = page.locator("#scores tbody tr:visible")
    page.fill("#filter", "demo")
    expect(rows).to_have_count(3)
    column = page.locator("#scores th[data-group=Naive][data-title=MSE]")
    place = column.evaluate("th => th.cellIndex") + 1
    for descending in (False, True):
        column.click()
        found = list(map(float, rows.locator(f"td:nth-child({place})").all_inner_texts()))
        assert found == sorted(found, reverse=descending)
    assert errors == []
    assert len([url for url in requests if not url.startswith("data:")]) == 1


@pytest.fixture
def tensorboard(sweep):
    command = [sys.executable, "-m", "tensorboard.main", "--host=127.0.0.1", "--port=0"]
    with subprocess.Popen(
        [*command, "--logdir", sweep[0]], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            yield next(
                found[0] for line in server.stderr if (found := re.search(r"http://127\S+/", line))
            )
        finally:
            server.terminate()


@pytest.mark.slow
def test_tensorboard(sweep, page, tensorboard):
    _, records = sweep
    page.goto(f"{tensorboard}#timeseries")
    expect(page.get_by_text(re.compile("jtft_demo_L24_T16")).first).to_be_visible()
    for group in ("forecast", "train", "val"):
        expect(
            page.locator(".group-title", has_text=re.compile(rf"^\s*{group}\s*$"))
        ).to_be_visible()
    page.wait_for_timeout(2000)
    page.screenshot(path="curves.png")

    page.get_by_role("tab", name="text").click()
    expect(page.get_by_text("seq_len: 24").first).to_be_visible()

    page.get_by_role("tab", name="hparams").click()
    rows = page.locator("tf-hparams-table-view").get_by_text(re.compile("_seed1-"))
    expect(rows).to_have_count(len(records))
    page.locator("tf-hparams-query-pane paper-dropdown-menu[label='Direction']").click()
    page.locator("tf-hparams-query-pane paper-item", has_text="Ascending").click()
    for split in ("val", "test"):
        page.locator("tf-hparams-query-pane paper-dropdown-menu[label='Sort by']").click()
        page.locator("tf-hparams-query-pane paper-item", has_text=f"score/{split}_mse").click()
        ranked = sorted(records, key=lambda record: record[split]["mse"])
        expect(rows).to_contain_text([record["id"] for record in ranked])
    page.screenshot(path="hparams.png")
