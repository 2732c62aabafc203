"""The report's templates. The gate uses them too, so no plotting library is imported here."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from memsys.harness.scoring.measures import HIGHER_IS_BETTER

TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
TEMPLATES.globals["higher_is_better"] = ("f1", *HIGHER_IS_BETTER)


def render(template: str, **values: object) -> str:
    return TEMPLATES.get_template(template).render(values)
