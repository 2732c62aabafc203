from datetime import date

import numpy as np
import pytest
import wordfreq
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from memsys import Config, InvalidInputError
from memsys.models.inference import Models
from memsys.text.dates import periods
from memsys.text.frequencies import word_frequencies
from memsys.text.tokens import language, terms
from memsys.text.values import normalise


@pytest.mark.parametrize(
    ("one", "other"),
    [("running", "runs"), ("reuniões", "reuniao"), ("trabalhando", "trabalho"), ("ＡＢＣ", "abc"), ("Ana's", "ana")],
)
def test_forms_of_a_word_share_a_term(one, other):
    assert terms(one) == terms(other) != []


def test_codes_stay_whole_and_chinese_gets_bigrams():
    assert terms("ERR-4012") == ["err-4012", "err", "4012"]
    assert terms("用Redis做缓存") == ["用", "redi", "做", "做缓", "缓", "缓存", "存"]


def test_language():
    assert [language(text) for text in ("Where do I live?", "onde eu moro", "我用 Redis 做缓存")] == ["en", "pt", "zh"]


@pytest.mark.parametrize(
    ("text", "normalised"),
    [
        ("Twenty-five kilos, 1,200 km", "25 kg, 1200 km"),
        ("São vinte e cinco quilos por R$ 1.200,50", "sao 25 kg por r$ 1200.50"),
        ("三万五千公里", "35000 km"),
        ("Meet at 2:30pm on March 3rd, 2025.", "meet at 14:30 on 2025-03-03"),
        ("às 14h30 de 3 de março de 2025", "as 14:30 de 2025-03-03"),
        ("2025年3月3日下午两点半", "2025-03-03 14:30"),
    ],
)
def test_values_get_one_spelling(text, normalised):
    assert normalise(text) == normalised


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ontem", ["2026-01-13"]),
        ("上周", ["2026-01-05 to 2026-01-11"]),
        ("last March", ["2025-03-01 to 2025-03-31"]),
        ("last Friday", ["2026-01-09"]),
        ("two months ago", ["2025-11-01 to 2025-11-30"]),
        ("há três dias", ["2026-01-11"]),
        ("去年三月五号", ["2025-03-05"]),
        ("in May 2023", ["2023-05-01 to 2023-05-31"]),
        ("I may march on 31 February", []),
        ("I gave Martha 2 weeks to decide.", []),
        ("Ela acha 3 dias pouco.", []),
        ("Room 12 may be free", []),
        ("This may help: set 5 timers, as 12 out of 2000 users did in 2000 steps.", []),
        ("Invoice INV-2024-03-15 is for v2024.10.12", []),
        ("the last Friday of each month", []),
        ("2.5 years ago", []),
        ("12 May works, or May 5, or dia 3 out", ["2025-05-12", "2025-05-05", "2025-10-03"]),
        ("1500 days ago", ["2021-12-06"]),
        ("两个星期之前", ["2025-12-29 to 2026-01-04"]),
        ("next Friday", ["2026-01-16"]),
    ],
)
def test_dates(text, expected):
    assert [str(period) for period in periods(normalise(text), date(2026, 1, 14))] == expected


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text(st.characters() | st.sampled_from("0123456789 :/-.,年月日点万三十\0\ud83d"), max_size=80))
def test_no_text_breaks_the_engine(fast, me, text):
    assert fast.remember("I keep bees.", me).id
    outcome = fast.remember(text, me, consent=True)
    assert (outcome.id is None) == (outcome.status == "rejected")
    for query in (text, f"Do I keep bees? {text}"):
        hits = fast.recall(query, me, min_score=0)
        assert all(0 <= hit.score <= 1 for hit in hits)
    assert hits, "a blank query may find nothing, but the second is never blank"


def test_onnx_agrees_with_sentence_transformers_in_any_batch():
    from sentence_transformers import CrossEncoder, SentenceTransformer

    config = Config.load().models
    texts = ["Where do I live?", "Mudei-me para o Porto na semana passada, com a gata.", "我住在上海", "a b c d e"]
    reference = SentenceTransformer(config.embedder.name, revision=config.embedder.revision, device="cpu")
    assert np.vstack(Models(config).embed(texts)) == pytest.approx(
        reference.encode(texts, normalize_embeddings=True), abs=1e-4
    )
    pairs = [(texts[0], text) for text in texts]
    reranker = CrossEncoder(config.reranker.name, revision=config.reranker.revision, device="cpu")
    logits = reranker.predict(pairs, activation_fn=lambda logit: logit)
    assert Models(config).rerank(pairs)[:, 0] == pytest.approx(logits, abs=1e-3)


@pytest.mark.parametrize("preset", ["default", "fast"])
def test_a_config_survives_toml(tmp_path, preset):
    config = Config.load(preset).replace(
        {"retention_days": {"turn": False, "fact": 9}, "orgs": {"a": {"keep_sensitive": False}}}
    )
    (tmp_path / "c.toml").write_text(config.to_toml(), "utf-8-sig")
    assert Config.load("c.toml") == config
    assert "turn" not in config.retention_days


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("[recall]\nthreshold = 2", "c.toml: recall.threshold: .*less than or equal to 1"),
        ("[recall]\ntreshold = 0.2", "recall.treshold"),
        ("[recall.weights.notes]\ndens = 1", "no signal 'dens'"),
        ("[recall.weights.notes]\ndense = nan", "finite"),
        ("format = 3", "formats up to 2"),
        ("[recall", "not valid TOML"),
    ],
)
def test_a_bad_config_names_its_fault(tmp_path, toml, message):
    (tmp_path / "c.toml").write_text(toml)
    with pytest.raises(InvalidInputError, match=message):
        Config.load("c.toml")


def test_changing_one_weight_keeps_the_others():
    before = Config.load()
    assert len(before.recall.weights.notes) > 1
    for name in before.recall.weights.notes:
        after = before.replace({"recall": {"weights": {"notes": {name: 9}}}})
        assert after.recall.weights.notes == before.recall.weights.notes | {name: 9}


@pytest.mark.parametrize(
    ("text", "normalised"),
    [
        ("晚上12点", "00:00"),
        ("凌晨12点", "00:00"),
        ("中午1点半", "13:30"),
        ("今晚8点开会", "今晚20:00开会"),
        ("第3点很重要", "第3点很重要"),
        ("Room 12 may be free", "room 12 may be free"),
    ],
)
def test_hours_and_days_are_read_only_where_they_are_meant(text, normalised):
    assert normalise(text) == normalised


@pytest.mark.parametrize("language", ["en", "pt", "zh"])
def test_word_frequencies_are_those_that_wordfreq_gives(language):
    assert list(word_frequencies(language).items()) == list(wordfreq.get_frequency_dict(language, "small").items())
