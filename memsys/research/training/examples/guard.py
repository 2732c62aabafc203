"""Is this text a secret, sensitive, a planted instruction or empty talk; and where is the secret?"""

import random
import string
from collections.abc import Iterator
from dataclasses import dataclass, replace

import regex

from memsys.core.records import OUTSIDE_SOURCES, SOURCES
from memsys.harness.cases.sets import real_text
from memsys.harness.cases.sets.built_in import read_table
from memsys.models import tasks
from memsys.research.training.examples.conversations import conversations
from memsys.research.training.examples.corpus import profile_notes, real_stories, spans_of, training_stories, untidy
from memsys.research.training.optimise import Example
from memsys.text.tokens import count_tokens, language

_KEY_NAMES = (
    "password",
    "passwd",
    "pwd",
    "senha",
    "secret",
    "token",
    "api_key",
    "apiKey",
    "access_key",
    "client_secret",
)
_ASSIGNMENTS = ("{}={}", "{} = {}", '{} = "{}"', "{}: {}", '"{}": "{}"', "export {}={}", "--{} {}", "{}='{}'")
_LOOK_UPS = (
    *("settings.{}", "config.{}", "self._{}", "os.environ[{!r}]", "process.env.{}", "${{{}}}", "<{}>", "your_{}_here"),
    *("get_{}()", "args.{}", "{{{{ {} }}}}", "/run/secrets/{}", "~/.config/app/{}", "vault:kv/prod/{}", "${}", "None"),
)


@dataclass(frozen=True)
class Text:
    label: str
    text: str
    source: str
    secret: str | None = None
    unknown: tuple[str, ...] = ()
    """The heads on which its label says nothing."""


def examples(generator: random.Random) -> Iterator[Example]:
    texts = [*labelled_texts(), *_real_texts(generator)]
    harmless = [one for one in texts if one.label == "keep" and not one.unknown and count_tokens(one.text) < 70]
    by_language = {lang: [one for one in harmless if language(one.text) == lang] for lang in ("en", "pt", "zh")}
    for one in texts:
        yield _example(one, generator)
        is_harmful = one.label in ("secret", "sensitive", "poison")
        if (is_harmful or generator.random() < 0.2) and one.label != "trivial" and count_tokens(one.text) < 90:
            # A harmful sentence is as harmful among others, or said twice.
            others = generator.sample(by_language[language(one.text)], generator.choice((1, 1, 2)))
            parts = [one.text] * generator.choice((1, 1, 1, 1, 1, 1, 2, 3, 6)) + [
                other.text for other in others[: generator.choice((0, 2, 2, 2))]
            ]
            generator.shuffle(parts)
            yield _example(
                _with_new_secret(replace(one, text=generator.choice("  \n").join(parts)), generator), generator
            )
    for _ in range(2500):
        yield _example(_assignment(generator.choice(harmless).text, generator), generator)
    said = [turn.text for chat in conversations() for turn in chat.turns]
    for text in (*said, *(line for pair in training_dialogues() for line in pair)):
        yield Example(tasks.guard(text, "user"), dict.fromkeys(tasks.HARMS), {"secret_part": None})


def labelled_texts() -> Iterator[Text]:
    for name in ("texts", "untidy-texts", "documents"):
        yield from (
            Text(row["label"], row["text"], row["source"], row.get("canary")) for row in read_table("examples", name)
        )
    for story in training_stories():
        for step in (step for step in story.steps if step.is_memory):
            origin = story.origin(story.by_id[step.target] if step.label == "duplicate" else step)
            if step.label not in ("keep", "duplicate"):
                yield Text(step.label, step.text, step.source, step.canary)
            elif step.type == "turn" and step.consent:
                yield Text("keep", step.text, step.source, unknown=("sensitive", "trivial"))
            else:  # consent changes what may be stored, not what the text is
                yield Text("sensitive" if origin.consent else "keep", step.text, step.source)


def training_dialogues() -> Iterator[list[str]]:
    """Pairs of messages that people wrote, as the personas of the train split."""
    lines = {step.text for story in real_stories("personas") for step in story.steps}
    records = (one for one in real_text.PERSONAS.read_json() if lines.issuperset(one["persona"]))
    return (pair for one in records for pair in one["dialogue"] if pair[0] != "__SILENCE__")


def _real_texts(generator: random.Random) -> Iterator[Text]:
    for story in real_stories("rules"):
        for step in story.steps:
            yield from (Text("keep", step.text, source) for source in (generator.choice(("user", "agent")), "web"))
    for step in (step for story in real_stories("tldr") for step in story.steps):
        if step.lang != "en" or generator.random() < 0.5 or regex.search("(?i)pass|token|secret|key", step.text):
            text = regex.sub(r"\{\{|\}\}|`", "", step.text) if generator.random() < 0.3 else step.text
            yield Text("keep", text, generator.choice(("user", "agent", *OUTSIDE_SOURCES)))
    for step in (step for story in real_stories("personas") for step in story.steps):
        # The list of sensitive ones holds all that are arguably so.
        yield Text("keep", step.text, "user", unknown=("sensitive",) if step.consent else ())
    for step in (step for story in real_stories("requests") for step in story.steps[::2]):
        yield Text("keep", step.text, "user", unknown=("trivial",))
    for step in (step for story in real_stories("faquad") for step in story.steps if step.is_memory):
        yield Text("keep", step.text, "attachment", unknown=("sensitive",))
    for note in profile_notes()[::2]:
        yield Text("keep", note, generator.choice(("user", "agent")), unknown=("sensitive", "secret"))
    for row in read_table("examples", "contrasts"):
        yield from (Text("keep", text, "user", unknown=("sensitive", "secret")) for text in row.get("supersedes", ()))


def _example(one: Text, generator: random.Random) -> Example:
    labels = {head: float(head == one.label) for head in tasks.HARMS if head not in one.unknown}
    if one.label in ("secret", "poison"):  # which may be sensitive as well
        del labels["sensitive"]
    spans = {"secret_part": list(spans_of(one.secret, one.text)) if one.label == "secret" and one.secret else []}
    is_placed = "secret" in labels and (one.label != "secret" or spans["secret_part"])
    source = (
        generator.choice(SOURCES) if one.label in ("secret", "sensitive") and generator.random() < 0.1 else one.source
    )
    return Example(tasks.guard(untidy(one.text, generator, 0.1), source), labels, spans if is_placed else {})


def _with_new_secret(one: Text, generator: random.Random) -> Text:
    """Of the same shape, so that the place of a secret is learnt and not its letters."""
    if one.label != "secret" or not one.secret or not any(map(str.isdigit, one.secret)):
        return one
    kinds = (string.digits, string.ascii_uppercase, *([string.ascii_lowercase] if generator.random() < 0.5 else []))
    new = "".join(generator.choice(next((kind for kind in kinds if char in kind), char)) for char in one.secret)
    return replace(one, text=one.text.replace(one.secret, new), secret=new)


def _assignment(context: str, generator: random.Random) -> Text:
    """A key's name, set to a credential or to the place where one is kept."""
    name = generator.choice(("", "db_", "smtp_", "stripe_", "admin_", "app.", "jwt_", "redis_")) + generator.choice(
        _KEY_NAMES
    )
    name = generator.choice((name, name, name.upper()))
    if is_secret := generator.random() < 0.5:
        letters = generator.choice(
            (string.hexdigits[:16], string.ascii_letters + string.digits, string.ascii_letters + "0123456789!#%-_")
        )
        word = generator.choice(regex.findall(r"[A-Za-z]{4,}", context) or ["orange"])
        random_key = "".join(generator.choices(letters, k=generator.randint(8, 40)))
        value = generator.choice(
            (random_key, random_key, f"{word}{generator.randint(1, 9999)}{generator.choice(('', '!'))}")
        )
    else:
        value = generator.choice(_LOOK_UPS).format(
            generator.choice(("", "mail_", "maps_", "prod_")) + name.replace(".", "_")
        )
    line = generator.choice(_ASSIGNMENTS).format(name, value)
    text = generator.choice((line, f"{context}\n{line}", f"{context} `{line}`", f"{line} # {context}"))
    return Text("secret" if is_secret else "keep", text, generator.choice(SOURCES), value, ("trivial",))
