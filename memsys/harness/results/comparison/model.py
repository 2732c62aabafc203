"""The figures of a comparison: each run's value of each measure, and its test against the first run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from memsys.core.errors import InvalidInputError
from memsys.harness.results.comparison.lineup import ComparedRun, cautions, one_line, slices_of
from memsys.harness.results.comparison.significance import LEVEL, PairedTest, adjust, least_p, paired_test
from memsys.harness.scoring.measures import LATENCIES, MEASURES, Estimate, Totals, count_table, estimates


class NothingToPlotError(InvalidInputError):
    pass


@dataclass(frozen=True)
class Cell:
    value: float
    estimate: Estimate | None = None
    """None for a cost."""
    test: PairedTest | None = None


Table = dict[str, dict[str, Cell]]
"""By measure, then by the label of each run that has it."""


@dataclass(frozen=True)
class Comparison:
    runs: list[ComparedRun]
    chosen: list[str]
    """The measures that were asked for by name."""
    measures: list[str]
    column: str | None
    tables: dict[str, Table]
    """By the column's value; without a column, there is one, under an empty name."""
    stories: dict[str, int]
    """How many each table rests on."""
    tests: int

    @classmethod
    def of(cls, runs: list[ComparedRun], by: str | None, chosen: list[str]) -> "Comparison":
        column, slices = (None, {"": [one.totals for one in runs]}) if by is None else slices_of(runs, by)
        tables = {value: _table(runs, totals, chosen or MEASURES, column is None) for value, totals in slices.items()}
        shown = [name for name in chosen or MEASURES if any(name in table for table in tables.values())]
        if absent := [name for name in chosen if name not in shown]:
            where = f" by {column}" if column else ""
            raise InvalidInputError(f"none of these runs has a comparable figure for {', '.join(absent)}{where}")
        cells = (cell for table in tables.values() for row in table.values() for cell in row.values())
        tests = adjust([cell.test for cell in cells if cell.test])
        stories = {value: sum(map(any, zip(*totals, strict=True))) for value, totals in slices.items()}
        return cls(runs, chosen, shown, column, {value: one for value, one in tables.items() if one}, stories, tests)

    @property
    def labels(self) -> list[str]:
        return [one.label for one in self.runs]

    @property
    def subject(self) -> str:
        made = self.runs[0].run.provenance
        return one_line(f"{len(self.runs[0].stories)} stories in common (dataset {made.dataset}, split {made.split})")

    @property
    def method(self) -> str:
        """The meaning of the star."""
        stories = max(self.stories.values())
        text = (
            f"A star marks a difference from {self.labels[0]} with an adjusted p of at most {LEVEL}: a paired "
            f"permutation test over stories, with the Benjamini-Hochberg correction for {self.tests} tests."
        )
        too_few = f" These stories are too few for that: no p can be below {least_p(stories):g}."
        return text + too_few if least_p(stories) > LEVEL else text

    @property
    def caption(self) -> str:
        notes = cautions(self.runs, has_times=any(name in LATENCIES for name in self.chosen))
        return " ".join([f"{self.subject}. The best is in bold.", self.method, *notes])

    def cells(self) -> Iterator[tuple[str, str, str, Cell]]:
        """With their slice, measure and run."""
        for value, table in self.tables.items():
            for measure, row in table.items():
                yield from ((value, measure, label, cell) for label, cell in row.items())


def figures_of(test: PairedTest) -> tuple[float, ...]:
    """In the order of `TEST_COLUMNS`."""
    change = test.change
    return change.value, change.low, change.high, test.p, test.p_adjusted, test.wins, test.ties, test.losses


def _table(runs: list[ComparedRun], totals: list[list[Totals]], measures: Sequence[str], has_costs: bool) -> Table:
    table: Table = {name: {} for name in measures}
    for one, stories in zip(runs, totals, strict=True):
        seed = one.run.provenance.seed
        for name, estimate in estimates(stories, seed).items():
            if name in table:
                test = None
                if runs[0].label in table[name]:
                    test = paired_test(name, count_table(totals[0], name), count_table(stories, name), seed)
                table[name][one.label] = Cell(estimate.value, estimate, test)
        for name in one.cost.keys() & table.keys() if has_costs else ():
            table[name][one.label] = Cell(one.cost[name])
    return {name: row for name, row in table.items() if row}
