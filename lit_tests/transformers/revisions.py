# REPO@REVISION, with the real Hugging Face client and a hub on loopback.
# RUN: %pytest %s

import hashlib
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote

import numpy as np
import pytest
from safetensors.numpy import save, save_file

from oneflow_iree.models.repositories import Repository
from oneflow_iree.models.weight_files import read_weights
from oneflow_iree.support.errors import Error

COMMITS = {"main": "1" * 40, "v1.0": "2" * 40, "refs/pr/3": "3" * 40, "tuned": "4" * 40}
REQUESTS = []


def files_at(commit):
    number = int(commit[0])
    return {
        "config.json": json.dumps({"number": number}).encode(),
        "model.safetensors": save({"w": np.float32([number])}),
    } | ({"adapter_config.json": b"{}"} if commit == COMMITS["tuned"] else {})


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        REQUESTS.append(self.path)
        _, _, repo, _, revision, name = map(unquote, self.path.split("/"))
        commit, content = COMMITS.get(revision, revision), b""
        if repo == "mirrored":
            status, headers = 403, {}
        elif commit not in COMMITS.values():
            status, headers = 404, {"X-Error-Code": "RevisionNotFound"}
        elif content := files_at(commit).get(name, b""):
            etag = hashlib.sha256(content).hexdigest()
            status, headers = 200, {"ETag": etag, "X-Repo-Commit": commit}
        else:
            status, headers = 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}
        self.send_response(status)
        for header in (*headers.items(), ("Content-Length", len(content))):
            self.send_header(*header)
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


@pytest.fixture(scope="module", autouse=True)
def hub(tmp_path_factory):
    """The client reads its variables when it is first imported, which is after this."""
    with HTTPServer(("127.0.0.1", 0), Hub) as server, pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("HF_", "HUGGING")) or name.lower().endswith("_proxy"):
                patch.delenv(name)
        patch.setenv("HF_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        patch.setenv("HF_ENDPOINT", address := f"http://127.0.0.1:{server.server_port}")
        from huggingface_hub import constants

        assert address == constants.ENDPOINT
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield
        server.shutdown()


@pytest.mark.parametrize(
    ("suffix", "number"), [("", 1), ("@main", 1), ("@v1.0", 2), ("@refs/pr/3", 3)]
)
def test_every_file_is_the_revisions_online_and_then_offline(suffix, number, monkeypatch):
    for is_offline in (False, True):
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", is_offline)
        assert Repository.named(f"owner/model{suffix}").config == {"number": number}
        assert read_weights(f"hf:owner/model{suffix}")["w"].tolist() == [number]


def test_a_commit_is_downloaded_once():
    for _ in range(2):
        REQUESTS.clear()
        assert read_weights(f"hf:owner/pinned@{COMMITS['v1.0']}")["w"].tolist() == [2]
    assert REQUESTS == []


def test_an_adapter_is_looked_for_in_the_revision():
    read_weights("hf:owner/model")
    with pytest.raises(Error, match="adapters such as LoRA are not applied"):
        read_weights("hf:owner/model@tuned")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("owner/model@v2", "'owner/model@v2' .* has no branch, tag or commit 'v2'$"),
        ("owner/mirrored@v2", "no such repo, revision or file .* OWNER/NAME@REVISION"),
    ],
)
def test_an_unknown_revision_is_named(source, message):
    with pytest.raises(Error, match=message):
        read_weights(f"hf:{source}")


@pytest.mark.parametrize("revision", ["", "../main", "a..b", "/main", "v1/", "a b", "v" * 300])
def test_what_cannot_be_a_revision_is_refused_at_once(revision):
    with pytest.raises(Error, match="is not a revision: put a branch, a tag or a commit after"):
        Repository.named(f"hf:owner/model@{revision}")


def test_a_folder_may_have_an_at_sign_but_no_revision(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number, name in enumerate(["model", "model@v1.0"]):
        os.mkdir(name)
        save_file({"w": np.float32([number])}, f"{name}/model.safetensors")
    assert read_weights("hf:model@v1.0")["w"].tolist() == [1]
    assert Repository.named("model@v1.0").location == "model@v1.0"
    with pytest.raises(Error, match="the folder 'model' has no revisions"):
        Repository.named("hf:model@main")
