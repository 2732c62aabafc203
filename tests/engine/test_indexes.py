from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rank_bm25 import BM25Plus

from memsys.engine.index.vectors import VectorIndex
from memsys.text.bm25 import KeywordIndex

WORDS = st.lists(st.sampled_from("abcdef"), min_size=1, max_size=8)


@given(st.lists(st.tuples(WORDS, st.booleans()), min_size=1, max_size=12), WORDS)
def test_bm25_equals_rank_bm25_over_the_allowed_rows(documents, query):
    documents[0] = (documents[0][0], True)
    index, allowed = KeywordIndex(k1=1.2, b=0.6), np.array([is_allowed for _, is_allowed in documents])
    with patch("memsys.text.bm25._MAX_RECENT", 10):
        for words, _ in documents:
            index.add(words)
    scores = index.scores(index.match(set(query), allowed), dict.fromkeys(query, 1.0))
    oracle = BM25Plus([words for words, is_allowed in documents if is_allowed], k1=1.2, b=0.6, delta=0)
    assert scores[allowed] == pytest.approx(oracle.get_scores(set(query)))
    assert not scores[~allowed].any()


def unit_vectors(count, seed):
    vectors = np.random.default_rng(seed).normal(size=(count, 24)).astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.mark.parametrize("share", [1, 0.3, 0.001])
def test_hnsw_agrees_with_exact_search_under_a_filter_as_it_grows(share):
    vectors, index = unit_vectors(4000, 0), VectorIndex(hnsw_from=500)
    allowed = np.random.default_rng(1).random(len(vectors)) < share
    found = wanted = 0
    for size in (2000, 4000):
        index.extend(vectors[size - 2000 : size], np.ones(2000, int))
        index.start_graph()
        index.graph.wait()
        for query in unit_vectors(20, size):
            exact = [row for row in np.argsort(-vectors[:size] @ query) if allowed[row]][:10]
            rows = index.nearest(query, allowed[:size], 10)
            assert allowed[rows].all()
            found, wanted = found + len(set(rows) & set(exact)), wanted + len(exact)
    assert len(index.graph.nearest(vectors, vectors[0], 10)) == 10
    assert found / wanted >= 0.98


def test_a_long_text_is_as_near_as_its_best_window():
    vectors, index = unit_vectors(5, 0), VectorIndex(hnsw_from=500)
    index.extend(vectors, np.array([1, 4]))
    assert index.nearest(vectors[3], np.ones(2, bool), 2).tolist() == [1, 0]
    assert index.similarity(vectors[3], np.array([1])) == pytest.approx(1)


def test_search_is_exact_until_the_graph_is_built_and_finds_what_came_meanwhile():
    vectors, index = unit_vectors(3000, 0), VectorIndex(hnsw_from=500)
    for size, vector in enumerate(vectors, 1):
        index.extend(vector[None], np.ones(1, int))
        if size > 2800:
            assert index.nearest(vector, np.ones(size, bool), 3)[0] == size - 1
    index.graph.wait()
    index.start_graph()
    index.graph.wait()
    assert index.graph.nearest(vectors, vectors[-1], 1).tolist() == [len(vectors) - 1]
