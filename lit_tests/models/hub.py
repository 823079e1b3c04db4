# The real Hugging Face client, against a hub on loopback that answers as the real one does.
# RUN: %pytest %s

import hashlib
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from safetensors.numpy import save

from oneflow_iree.models.weight_files import read_weights
from oneflow_iree.support.errors import Error

WEIGHTS = {"config.json": b"{}", "model.safetensors": save({"w": np.float32([1, 2])})}
NO_FILE = (404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": "a" * 40})
REPOS = {  # Each one's files, and its answer for any other.
    "plain": (WEIGHTS, NO_FILE),
    "mirrored": (WEIGHTS, (403, {})),
    "adapted": (WEIGHTS | {"adapter_config.json": b"{}"}, NO_FILE),
    "failing": (WEIGHTS, (501, {})),
    "pickled": ({"config.json": b"{}"}, NO_FILE),
    "gated": ({}, (401, {"X-Error-Code": "GatedRepo"})),
    "gated-for-this-user": ({}, (403, {"X-Error-Code": "GatedRepo"})),
    "mistyped": ({}, (401, {"X-Error-Message": "Invalid username or password."})),
    "mistyped-by-a-user": ({}, (404, {"X-Error-Code": "RepoNotFound"})),
    "not-mirrored": ({}, (403, {})),
    "expired": ({}, (401, {"X-Error-Message": "Invalid credentials in Authorization header"})),
}


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        _, _, repo, _, _, name = self.path.split("/")
        files, refusal = REPOS[repo]
        content = files.get(name, b"")
        found = 200, {"ETag": hashlib.sha256(content).hexdigest(), "X-Repo-Commit": "a" * 40}
        status, headers = found if name in files else refusal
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


@pytest.mark.parametrize("repo", ["plain", "mirrored"])
def test_a_repo_is_read_and_then_works_offline(repo, monkeypatch):
    assert read_weights(f"hf:owner/{repo}")["w"].tolist() == [1, 2]
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert read_weights(f"hf:owner/{repo}")["w"].tolist() == [1, 2]
    with pytest.raises(Error, match="HF_HUB_OFFLINE is set"):
        read_weights("hf:owner/gated")


@pytest.mark.parametrize(
    ("repo", "message"),
    [
        ("adapted", "adapters such as LoRA are not applied"),
        ("failing", r"adapter_config\.json: the hub failed \(HTTP 501\)"),
        ("pickled", r"model\.safetensors: the repo has no such file"),
        ("gated", "is gated; ask for access on its page, then log in"),
        ("gated-for-this-user", "is gated"),
        ("mistyped", "no such repo .* check the spelling .* private or gated, log in"),
        ("mistyped-by-a-user", "check the spelling"),
        ("not-mirrored", "check the spelling"),
        ("expired", "it refused your token"),
    ],
)
def test_a_refusal_names_its_cause(repo, message):
    with pytest.raises(Error, match=message):
        read_weights(f"hf:owner/{repo}")
