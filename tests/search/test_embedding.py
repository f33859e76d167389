import json
import socket
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import onnx
import psutil
import pytest

from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.search import embedding
from claude_mem_hooks.search.embedding import Model, install
from claude_mem_hooks.search.embedding.install import slim_tokenizer

INDEX_CARD = "订单列表改用覆盖索引，原查询回表导致慢查询。"
PYTEST_CARD = "Run the tests with pytest -n auto before every commit."
# 254 tokens: longer than the window of the local attention layers.
LONG_CARD = " ".join(f"Step {n}: 重启 worker-{n} and check its queue." for n in range(18))

INSTALL = """
import pathlib, sys
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.search.embedding.install import install_model
try:
    install_model(pathlib.Path(sys.argv[1]))
except CmhError as error:
    print(error)
"""


@pytest.fixture(scope="module")
def models():
    shared = Path(tempfile.gettempdir(), "cmh-rig-models")
    install.install_model(shared)
    return shared


@pytest.fixture(scope="module")
def model(models):
    return Model(models)


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


def run_python(home, code, *args, **env):
    env |= {"HOME": str(home), "CLAUDE_CONFIG_DIR": str(home / ".claude")}
    argv = [sys.executable, "-c", code, *args]
    return subprocess.check_output(argv, env=env, cwd=home, text=True, timeout=120)


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


# The expected values are those of transformers on torch, in float32.
@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("why is the order list slow?", [0.8985, 0.6836, 0.7725]),
        ("提交之前怎么跑测试", [0.7452, 0.8577, 0.7978]),
        ("", [0.7152, 0.7048, 0.7508]),
    ],
)
def test_similarities_match_the_reference(model, prompt, expected):
    cards = np.array([model.encode(card) for card in (INDEX_CARD, PYTEST_CARD, LONG_CARD)])
    assert cards @ model.encode(prompt) == pytest.approx(expected, abs=0.008)


def test_a_long_text_matches_the_reference(model):
    expected = [-0.0546, 0.0074, 0.0061, -0.011, 0.0326, 0.0046, 0.0036, -0.0088]
    assert model.encode(LONG_CARD)[:8] == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize(
    "text",
    ["", " ", "\0", "a\ud800b", "🙂" * 300, "x" * 5_000_000],
    ids=["empty", "space", "nul", "surrogate", "emoji", "huge"],
)
def test_any_text_gives_a_unit_vector(model, text):
    vector = model.encode(text)
    assert (vector.shape, vector.dtype) == ((embedding.DIMENSIONS,), np.float32)
    assert np.linalg.norm(vector) == pytest.approx(1, abs=1e-5)


def test_only_the_first_tokens_count(model):
    assert np.array_equal(model.encode("one two three four", 4), model.encode("one two"))
    assert np.array_equal(model.encode("one two", 0), model.encode(""))
    assert np.array_equal(model.encode(LONG_CARD * 3, 9999), model.encode(LONG_CARD * 3, 512))


@pytest.mark.parametrize("spelled", ["<|return|>", "<|reserved_200020|>", "[MASK]"])
def test_a_spelled_special_token_is_ordinary_text(model, spelled):
    # Were it one token, a limit that leaves room for one would cut nothing.
    assert not np.array_equal(model.encode(spelled, 3), model.encode(spelled))


def test_threads_get_the_same_vectors(model):
    texts = [LONG_CARD[:length] for length in range(0, 200, 5)]
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(model.encode, texts))
    assert np.array_equal(together, [model.encode(text) for text in texts])


def test_weights_cannot_saturate_a_16_bit_sum(models):
    graph = onnx.load(embedding.model_folder(models) / embedding.GRAPH_FILE).graph
    constants = map(onnx.numpy_helper.to_array, graph.initializer)
    largest = max(np.abs(each.astype(int)).max() for each in constants if each.dtype == np.int8)
    assert 2 * 255 * largest < 2**15


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the kernel may keep the pages")
def test_the_token_table_does_not_stay_resident(model):
    before = psutil.Process().memory_info().rss
    for first in range(0, 180_000, 500):
        model.token_vectors(list(range(first, first + 500)))
    assert psutil.Process().memory_info().rss - before < 30_000_000


def test_slimming_keeps_only_the_merges_that_happen():
    vocab = {token: n for n, token in enumerate(["a", "b", "c", "bc", "ab", "abc"])}
    merges = [["b", "c"], ["a", "b"], ["ab", "c"], ["a", "bc"]]
    slim = slim_tokenizer(json.dumps({"model": {"vocab": vocab, "merges": merges}}).encode())
    assert json.loads(slim)["model"]["merges"] == [["b", "c"], ["a", "b"], ["a", "bc"]]


def test_using_the_model_leaves_nothing_in_the_home(models, home):
    code = """
import pathlib, sys
from claude_mem_hooks.search.embedding import Model
Model(pathlib.Path(sys.argv[1])).encode("hello")
"""
    run_python(home, code, models)
    assert names_in(home) == []


def test_asking_about_the_model_loads_no_library(home):
    code = "import sys, claude_mem_hooks.search.embedding; print(*sys.modules)"
    assert not {"onnxruntime", "huggingface_hub"} & set(run_python(home, code).split())


@pytest.fixture
def builds(monkeypatch):
    """Puts small files in place of the download and the build, and lists the builds."""
    folders = []

    def build(weights, tokenizer, folder):
        folders.append(folder)
        folder.mkdir(parents=True)
        for name in embedding.MODEL_FILES:
            (folder / name).write_bytes(b"sound")
        (folder / embedding.CHECKSUMS_FILE).write_bytes(embedding.checksums(folder))

    monkeypatch.setattr(install, "_download", lambda name, workspace: workspace / name)
    monkeypatch.setattr(install, "build_model", build)
    return folders


def test_concurrent_installs_build_once(tmp_path, builds):
    assert not embedding.is_installed(tmp_path)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(install.install_model, [tmp_path] * 4))
    assert embedding.is_installed(tmp_path)
    assert len(builds) == 1


def test_install_clears_what_a_killed_one_left(tmp_path, builds):
    (tmp_path / "installing/built").mkdir(parents=True)
    install.install_model(tmp_path)
    assert set(names_in(tmp_path)) - {"install.lock"} == {embedding.MODEL_ID}


@pytest.mark.parametrize("name", [*embedding.MODEL_FILES, embedding.CHECKSUMS_FILE])
@pytest.mark.parametrize("content", [None, b"", b"s\xffund"])
def test_damage_is_reported_and_mended(tmp_path, builds, name, content):
    install.install_model(tmp_path)
    path = embedding.model_folder(tmp_path) / name
    sound = path.read_bytes()
    path.unlink()
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(CmhError, match="missing or damaged"):
        Model(tmp_path)
    install.install_model(tmp_path)
    assert path.read_bytes() == sound


def test_a_folder_that_cannot_be_made_is_named(tmp_path, builds):
    (tmp_path / "file").touch()
    with pytest.raises(CmhError, match=r"Cannot install .*file/models"):
        install.install_model(tmp_path / "file/models")


class WrongMirror(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append((self.path, self.headers))
        self.send_response(200)
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("ETag", '"1"')
        self.send_header("Content-Length", "5")
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(b"wrong")


@pytest.fixture
def mirror():
    with ThreadingHTTPServer(("127.0.0.1", 0), WrongMirror) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_mirror_is_used_anonymously_and_checked(tmp_path, home, mirror):
    endpoint = f"http://127.0.0.1:{mirror.server_port}"
    said = run_python(home, INSTALL, tmp_path / "models", HF_ENDPOINT=endpoint, HF_TOKEN="hf_dummy")
    assert f"{endpoint}: model.safetensors has the wrong checksum" in said
    assert {path for path, _ in mirror.requests} == {
        f"/{install.REPOSITORY}/resolve/{install.REVISION}/model.safetensors"
    }
    assert not any("Authorization" in headers for _, headers in mirror.requests)
    assert set(names_in(tmp_path / "models")) <= {"install.lock"}
    assert names_in(home) == []


def test_no_network_names_the_cause(tmp_path, home):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{not_listening.getsockname()[1]}"
        said = run_python(home, INSTALL, tmp_path / "models", HF_ENDPOINT=endpoint)
    assert f"Cannot download the embedding model from {endpoint}" in said
    assert "refused" in said
    assert not embedding.is_installed(tmp_path / "models")
