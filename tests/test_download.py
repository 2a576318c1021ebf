import gzip
import hashlib
import io
import socket
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from helpers import settings

import varicast
from varicast import UserError
from varicast.io.download import fetch

BODY = b"a,b\n" + b"".join(b"%d,%d\n" % (i, i % 7) for i in range(500))


def zipped(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("los_speed.csv", content)
    return buffer.getvalue()


FILES = {
    "/whole.csv": BODY,
    "/cut.csv": BODY[:100],
    "/corrupt.csv": BODY.replace(b"499", b"500"),
    "/packed.csv.gz": gzip.compress(BODY),
    "/packed.zip": zipped(BODY),
}


def sha256(content):
    return "sha256:" + hashlib.sha256(content).hexdigest()


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            httpd.requests += 1
            content = FILES.get(self.path, b"")
            self.send_response(200 if content else 404)
            self.send_header("Content-Length", len(BODY if self.path == "/cut.csv" else content))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.requests, httpd.url = 0, f"http://127.0.0.1:{httpd.server_port}"
        threading.Thread(target=httpd.serve_forever, args=(0.01,)).start()
        yield httpd
        httpd.shutdown()


def overrides(url):
    return [
        "dataset=los_loop",
        "data_dir=data",
        f"dataset.url={url}",
        f"dataset.checksum={sha256(BODY)}",
    ]


def download(url, *more):
    return fetch(settings(*overrides(url), *more).dataset, Path("data"))


def test_a_run_downloads_once(server):
    for seed in (1, 2):
        record = varicast.train(
            [*overrides(f"{server.url}/whole.csv"), "model=naive", f"seed={seed}"]
        )
    assert (record["rows"], server.requests) == (500, 1)


@pytest.mark.parametrize("name", ["/packed.csv.gz", "/packed.zip"])
def test_archives_are_unpacked(server, name):
    path = download(server.url + name, f"dataset.archive_checksum={sha256(FILES[name])}")
    assert path.read_bytes() == BODY
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "cause"), [("cut", "cut off"), ("corrupt", "checksum is wrong"), ("absent", "404")]
)
def test_a_bad_download_leaves_nothing(server, name, cause):
    with pytest.raises(UserError, match=cause):
        download(f"{server.url}/{name}.csv")
    assert not list(Path("data/los_loop").iterdir())
    assert download(f"{server.url}/whole.csv").read_bytes() == BODY


def test_offline_message_says_which_file_to_put_where():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/whole.csv"
        with pytest.raises(UserError, match="cannot be reached") as error:
            download(url)
    assert url in str(error.value)
    assert str(Path("data/los_loop/los_speed.csv").absolute()) in str(error.value)


def test_an_edited_file_is_not_replaced(server):
    path = download(f"{server.url}/whole.csv")
    path.write_text("mine")
    assert download(f"{server.url}/whole.csv").read_text() == "mine"


def test_data_commands(server, cli):
    Path("own/dataset").mkdir(parents=True)
    Path("own/dataset/plant.yaml").write_text(
        f"defaults: [los_loop, _self_]\npath: p.csv\nurl: {server.url}/whole.csv\n"
        f"checksum: {sha256(BODY)}"
    )
    where = ["--config-dir", "own", "--data-dir", "data"]

    def state():
        return next(row for row in cli("data", "list", *where)[1].splitlines() if "plant" in row)

    assert "missing" in state()
    assert cli("data", "download", "plant", *where)[0] == 0
    assert "present" in state()
    assert "Did you mean etth1?" in cli("data", "download", "ETTh1")[2]


def test_a_missing_file_of_ones_own_does_not_become_the_benchmark():
    with pytest.raises(UserError, match="use dataset=csv"):
        fetch(settings("dataset=etth1", "dataset.path=load.csv").dataset, Path("data"))
