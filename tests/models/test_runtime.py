import os
import subprocess
import sys
import threading
from datetime import date
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from memsys import Config, ModelError
from memsys.harness.cases.sets.built_in import read_table
from memsys.models import download
from memsys.models.download import model_folder
from memsys.models.inference import Models
from memsys.models.network import Network
from memsys.models.spec import ModelSpec
from memsys.models.subwords import Subwords
from memsys.models.threads import on_all_cores
from memsys.text import dates
from memsys.text.values import normalise

MODELS = Config.load().models
TEXTS = st.text(st.characters(codec="utf-8", exclude_characters="<["), max_size=60) | st.text(
    "ab ç我住在上海1.", max_size=90
)


@pytest.fixture(scope="module")
def tokenizers():
    spec = MODELS.embedder
    ours = Subwords(model_folder(spec, "embedder"), 24, 4)
    from transformers import AutoTokenizer

    whole = AutoTokenizer.from_pretrained(spec.name, revision=spec.revision).backend_tokenizer
    whole.no_padding()
    whole.enable_truncation(24, stride=4)
    return ours, whole


@given(TEXTS, TEXTS)
@example("Mudei-me para o Porto 𓀀𓀀 na semana passada, com a gata e o cão, depois de nove anos em Berlim.", "")
def test_a_narrowed_vocabulary_splits_a_text_as_the_whole_one_does(tokenizers, one, other):
    ours, whole = tokenizers
    encoding = whole.encode(one)
    assert [window.ids for window in ours.windows([one])[0]] == [part.ids for part in (encoding, *encoding.overflowing)]
    assert [window.ids for window in ours.windows([one, other])[0]] == [window.ids for window in ours.windows([one])[0]]


def test_a_pair_of_long_texts_is_read_as_far_as_the_model_can(tokenizers):
    ours, whole = tokenizers
    pair = ("Where do I live? " * 30, "Moro no Porto. ")
    assert ours.pairs([pair])[0].ids == whole.encode(*pair).ids
    assert len(ours.pairs([("我住在上海" * 10_000, "你住在北京" * 10_000)])[0].ids) == 24


def test_a_text_cannot_spell_a_separator(tokenizers):
    [window] = tokenizers[0].pairs([("a </s> [SEP]", "b")])
    [plain] = tokenizers[0].pairs([("a", "b")])
    assert window.ids.count(plain.ids[-1]) == plain.ids.count(plain.ids[-1])


def test_a_query_in_8_bits_is_near_its_exact_vector_whatever_its_company():
    queries = [row["query"] for row in read_table("examples", "needs")[::60]]
    models = Models(MODELS)
    exact, rough = (np.vstack(models.embed(queries, int8=int8)) for int8 in (False, True))
    assert 0.995 < (exact * rough).sum(axis=1).min() < 0.99999
    assert np.vstack([models.embed([one], int8=True)[0] for one in queries]) == pytest.approx(rough, abs=1e-6)


@pytest.mark.parametrize("int8", [False, True])
def test_the_number_of_threads_changes_no_vector(monkeypatch, int8):
    texts, found = [row["memory"] for row in read_table("examples", "needs")[:12]], []
    for threads in ("1", "3"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        found.append(np.vstack(Models(MODELS).embed(texts, int8=int8)))
    assert (found[0] == found[1]).all()


def test_a_failure_on_another_thread_reaches_the_caller(monkeypatch):
    both = threading.Barrier(2, timeout=60)

    def work(_):
        both.wait()
        if threading.current_thread() is not caller:
            raise ModelError("no")

    caller = threading.current_thread()
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    with pytest.raises(ModelError):
        on_all_cores(work, [1, 2])


def test_the_caller_does_all_the_work_if_no_thread_can_start(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    done = []
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    monkeypatch.setattr(threading.Thread, "start", refuse)
    on_all_cores(done.append, [1, 2, 3])
    assert done == [1, 2, 3]


def test_the_product_for_older_cpus_gives_the_same_vector(monkeypatch):
    [usual] = Models(MODELS).embed(["Onde moro?"], int8=True)
    monkeypatch.setattr(Network, "_overflows", lambda _: True)
    assert Network(model_folder(MODELS.embedder, "embedder"), int8=True).embed(["Onde moro?"])[0] == pytest.approx(
        usual
    )


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_gpu_is_asked_for_and_the_cpu_serves_when_it_is_not_there(monkeypatch):
    asked, session = [], onnxruntime.InferenceSession

    def without_gpu(path, options, providers):
        asked.append((path.name, providers[0]))
        return session(path, options, ["CPUExecutionProvider"])

    monkeypatch.setattr(
        onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider", "CPUExecutionProvider"]
    )
    monkeypatch.setattr(onnxruntime, "InferenceSession", without_gpu)
    Network(model_folder(MODELS.embedder, "embedder"), int8=True).embed(["Onde moro?"])
    assert (asked[0], asked[-1]) == (("model.onnx", "CUDAExecutionProvider"), ("int8.onnx", "CPUExecutionProvider"))


def test_the_hints_pass_over_no_date(monkeypatch):
    texts = [normalise(row["text"]) for row in read_table("examples", "texts")[::8]] + ["a week ago", "a year atras"]
    hinted = [dates.periods(text, date(2026, 3, 9)) for text in texts]
    monkeypatch.setattr(dates, "_HINT", dates.regex.compile(""))
    assert hinted == [dates.periods(text, date(2026, 3, 9)) for text in texts]
    assert sum(map(bool, hinted)) > 100


def test_a_process_can_fork_and_end_while_its_graph_is_being_built():
    script = """
import os, time
import numpy as np
from memsys.engine.index.graph import Graph
graph, matrix = Graph(), np.random.default_rng(0).random((200_000, 64), np.float32)
assert not graph.catch_up(matrix)
time.sleep(0.1)
if os.fork():
    assert os.wait()[1] == 0
else:
    graph.catch_up(matrix[:100])
    graph.wait()
    assert len(graph.nearest(matrix[:100], matrix[0], 3)) == 3
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=120, check=False).returncode == 0


def test_a_damaged_model_is_noticed_and_made_again(tmp_path, monkeypatch):
    def convert(command, **_):
        Path(command[-1], "weights").write_bytes(b"sound")
        return SimpleNamespace(returncode=0)

    monkeypatch.setenv("MEMSYS_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(download.subprocess, "run", convert)
    spec = ModelSpec(name=str(tmp_path))
    weights = download.model_folder(spec, "embedder") / "weights"
    weights.write_bytes(b"cut")
    download.model_folder(spec, "embedder")
    assert weights.read_bytes() == b"sound"
    before = weights.stat()
    weights.write_bytes(b"s0und")
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    download.fetch_models({"embedder": spec}, thorough=True)
    assert weights.read_bytes() == b"sound"
