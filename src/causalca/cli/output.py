"""What a command prints and draws."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import Any

from cyclopts import Parameter

from causalca.cli import parsing
from causalca.cli.options import OUTPUT
from causalca.errors import OptionError, suggestion
from causalca.writing import as_path
lazy from causalca.report.document import blocks, frame_grid, section
lazy from causalca.report.files import checked, write
lazy from causalca.report.formats.terminal import as_text
lazy from causalca.report.images import check_plot, write_plot
lazy from causalca.report.kinds import drawing, summarise
lazy from causalca.report.plain import plain
lazy from causalca.storage.files import destination


@Parameter(name="*", group=OUTPUT)
@dataclass(frozen=True, kw_only=True)
class Output:
    """
    Args:
        json: Print the whole result as JSON instead of the summary.
        table: Tables to print after the summary, as a,b.
        plot: FILE or KIND=FILE, ending in .png, .pdf, .svg, .eps, .jpg or .tif. Repeatable.
        report: A report to write, ending in .html, .docx, .tex, .md or .xlsx.
        save: A .json file for causalca score and causalca.load. It holds no person's values.
        save_people: Keep the data in that file too.
    """

    json: bool = False
    table: list[str] = field(default_factory=list)
    plot: list[str] = field(default_factory=list)
    report: Path | None = None
    save: Path | None = None
    save_people: bool = False

    @property
    def tables(self) -> list[str]:
        listed = (name for text in self.table for name in parsing.entries("--table", text))
        return list(dict.fromkeys(name.replace("-", "_") for name in listed))

    def check(self, kind: type, tables: Sequence[str], inputs: Sequence[Path]) -> None:
        """Refuse what cannot be done before the analysis, which may be long."""
        if self.json and self.table:
            raise OptionError("--table has no effect with --json, which holds every table.")
        for name in self.tables:
            if name not in tables:
                raise OptionError(f"There is no table '{name}'. {suggestion(name, tables)}")
        if self.report:
            if any(same_file(self.report, path) for path in inputs):
                raise OptionError(
                    f"--report would overwrite the input '{self.report}'. Choose another name."
                )
            checked(self.report)
        if self.save:
            if any(same_file(self.save, path) for path in inputs):
                raise OptionError(f"--save would overwrite the input '{self.save}'. Rename it.")
            destination(self.save)
        elif self.save_people:
            raise OptionError("--save-people has no effect without --save. Add that option.")
        taken = list(inputs)
        for plot, path in self._plots():
            drawing(kind, plot)
            if any(same_file(path, other) for other in taken):
                raise OptionError(
                    f"--plot would overwrite '{path}', which is an input or another plot. Choose "
                    "another name."
                )
            check_plot(path)
            taken.append(path)

    def show(self, result: Any, further: Mapping[str, Any] | None = None) -> None:
        """`further` are tables that the result does not hold. JSON can take dicts of them too."""
        tables = {name: attrgetter(name)(result) for name in self.tables} | dict(further or {})
        frames = {name: each for name, each in tables.items() if not isinstance(each, Mapping)}
        shown = blocks(*(section(f"Table: {name}", frame_grid(x)) for name, x in frames.items()))
        if self.json:
            text = json.dumps(result.to_dict() | plain(tables), indent=2, allow_nan=False)
        else:
            text = as_text(blocks(summarise(result), shown))
        print(text, flush=True)
        if self.save:
            result.save(self.save, self.save_people)
        for plot, path in self._plots():
            write_plot(result.plot(plot), path)
        if self.report:
            write(result, self.report, None, shown)

    def _plots(self) -> list[tuple[str | None, Path]]:
        found = (re.fullmatch(r"(?:(\w+)=)?(.*)", text, re.DOTALL) for text in self.plot)
        return [(each[1], as_path(each[2])) for each in found if each]


def same_file(first: Path, second: Path) -> bool:
    first, second = as_path(first), as_path(second)
    if first.exists() and second.exists():
        return first.samefile(second)
    try:
        return first.resolve() == second.resolve()
    except FileNotFoundError:  # the working directory is gone, and so is any file in it
        return False
