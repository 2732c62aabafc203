"""The entry point: answer a run's questions, and save the results."""

from pathlib import Path

from memsys.core.errors import InvalidInputError
from memsys.harness.answers import questions, summary
from memsys.harness.answers.asking import ask
from memsys.harness.answers.endpoint import EndpointReader
from memsys.harness.answers.local import DEFAULT_READER, LocalReader
from memsys.harness.answers.prompts import AnswerReader
from memsys.harness.answers.results import AnswerSettings, Prices, Results
from memsys.harness.results.runs import Run
from memsys.harness.systems.time_limit import DEFAULT_TIMEOUT, check_timeout

_LARGEST_BATCH = 256


def answer(
    folder: Path,
    *,
    dataset: str | None = None,
    reader: str | None = None,
    endpoint: str | None = None,
    prices: tuple[float, float] | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    max_tokens: int = 32,
    batch: int = 8,
    sample: int | None = None,
    seed: int = 0,
    out: Path | None = None,
) -> Results:
    """The keywords are the flags of `memsys answer`."""
    if endpoint is not None and not reader:
        raise InvalidInputError("--endpoint needs the name of its model as --reader")
    if batch > _LARGEST_BATCH:
        raise InvalidInputError(f"--batch is at most {_LARGEST_BATCH}")
    run, name, timeout = Run.load(folder), reader or DEFAULT_READER, check_timeout(timeout)
    asked = questions.sample(questions.read_questions(folder, run, dataset), sample, seed)
    model: AnswerReader = (
        LocalReader(name, max_tokens) if endpoint is None else EndpointReader(endpoint, name, max_tokens, timeout)
    )
    priced = Prices(input=prices[0], output=prices[1]) if prices else None
    settings = AnswerSettings(
        reader=model.name, max_tokens=max_tokens, batch=batch, sample=sample, seed=seed, prices=priced
    )
    answers = ask(asked, model, out or folder, batch)
    results = Results.of(answers, run.provenance, settings, sum(bool(one.recalled.error) for one in asked))
    summary.save(results, out or folder)
    return results
