"""The notebook in experiments/ runs, from a log to a table."""

import json
from pathlib import Path

from helpers import ROOT


def test_the_notebook_leads_to_a_tuned_system_a_verdict_and_a_table():
    cells = json.loads((ROOT / "experiments" / "tune_on_logs.ipynb").read_text("utf-8"))["cells"]
    names = {"__name__": "__main__"}
    for cell in cells:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert names["tuned"].provenance.params == names["study"].params != {}
    assert names["table"].loc["precision", "tuned"] > names["table"].loc["precision", "start"]
    assert "compared with the baseline" in str(names["verdict"])
    assert "tuned" in Path("tables/comparison.tex").read_text()
