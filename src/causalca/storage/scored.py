"""A copy of a data file with each row's class probabilities added."""

import csv
import io
import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from causalca.classes.fit_result import Fit
from causalca.data.checks import check_columns
from causalca.data.columns import is_number, tidy
from causalca.data.files import TEXT_SUFFIXES, File, Missing, missing_codes
from causalca.data.sample import code_columns
from causalca.data.tables import decode
from causalca.errors import DataError, FitWarning, OptionError, listing
from causalca.writing import check_destination, first_bytes, write_file

_FORMULA = re.compile(r"\s*(?:[=@]|[-+](?![\d\s.,%]*$))")
_ADDED_HEADER = re.compile(rb"\Wp_.*\Wclass.*\Wscore_note")


class _Row(NamedTuple):
    cells: list[str]
    text: str  # as it stood in the file
    ending: str


def score_file(fit: Fit, file: File, output: Path, missing: Missing, guard: bool) -> str:
    """Returns what was done. `guard` puts an apostrophe before cells that look like formulas."""
    if output.suffix.lower() not in TEXT_SUFFIXES:
        raise OptionError(f"The output is delimited text, so '{output}' should end in .csv.")
    check_destination(output, "an earlier scored file", _is_scored)
    names = fit._scorer.columns
    data, frame, headless = file.path, file.read(names), "names" in file.options
    if data.suffix.lower() in TEXT_SUFFIXES:
        text, separator = decode(data, file.options.get("encoding"))
        if headless:
            text = _joined(list(frame), separator) + ("\r\n" if "\r\n" in text else "\n") + text
    else:
        text, separator = frame.convert_dtypes().to_csv(index=False), ","
        _warn(f"'{data}' is not text, so the output has its values as causalca reads them.")
    rows = list(_rows(text, separator))
    filled = [at for at, row in enumerate(rows) if any(map(str.strip, row.cells))]
    header, people = _locate(rows, filled, frame, data)
    cells = pd.DataFrame([rows[at].cells for at in people]).reindex(columns=range(frame.shape[1]))
    # Text is scored from the very cells that are copied, so the two cannot slip apart.
    source = frame
    if data.suffix.lower() in TEXT_SUFFIXES:
        source = (cells.mask(cells == "*") if headless else cells).set_axis(frame.columns, axis=1)
        for name in file.options.get("unticked", ()):
            source[name] = frame[name]
    added = _scores(fit, source.reset_index(drop=True), names, missing)
    if taken := [name for name in added if name in frame.columns]:
        raise DataError(f"'{data}' already has {listing(taken)}. Rename or remove those columns.")

    comma = separator != "," and any("," in c and is_number(c) for r in rows for c in r.cells)
    shown = added.map(lambda cell: _text(cell, comma)).to_numpy().tolist()
    new = {header: list(added)} | dict(zip(people, shown, strict=True))
    width, lines = max(len(rows[at].cells) for at in new), []
    for at, row in enumerate(rows):
        # Those that have an apostrophe get another, so that taking one off restores every cell.
        own = [
            f"'{cell}" if guard and _is_formula(cell.lstrip("'")) else cell for cell in row.cells
        ]
        line = row.text if own == row.cells else _joined(own, separator)
        if at in new:
            line += separator + _joined([""] * (width - len(own)) + new[at], separator)
        lines.append(line + row.ending)
    if guard and (live := [c for row in rows for c in row.cells if _is_formula(c.lstrip("'"))]):
        _warn(
            f"A spreadsheet would run some cells of '{data}' as formulas ({listing(live, 2)}). "
            "Each has an apostrophe before it in the output; --keep-formulas leaves that out."
        )
    text = "".join(lines)
    mode = 0o600 | (data.stat().st_mode & 0o066)  # a copy of private data is private
    write_file(output, text.encode("utf-8" if text.isascii() else "utf-8-sig"), mode=mode)
    scored = added.iloc[:, 0].count()
    return f"Scored {scored:,} of {len(added):,} rows, and added {listing(added, 20)}."


def _is_scored(path: Path) -> bool:
    """Its header, which may follow title rows, ends with the columns that scoring adds."""
    lines = first_bytes(path, 10_000_000).splitlines()
    return any(line.endswith(b"score_note") and _ADDED_HEADER.search(line) for line in lines)


def _rows(text: str, separator: str) -> Iterator[_Row]:
    lines, start = io.StringIO(text, newline="").readlines(), 0
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for cells in reader:
        whole, start = "".join(lines[start : reader.line_num]), reader.line_num
        own = whole.rstrip("\r\n")
        ending = whole[len(own) :]
        if separator == " " and own.endswith(" "):
            cells, own = cells[:-1], own.rstrip(" ")
        yield _Row(cells, own, ending)


def _locate(
    rows: list[_Row], filled: list[int], frame: pd.DataFrame, data: Path
) -> tuple[int, list[int]]:
    """The header and the people among the rows. Qualtrics has two more rows between them."""
    first = len(filled) - len(frame)
    names = [tidy(str(name)).casefold() for name in frame.columns]
    for at in filled[max(first - 3, 0) : max(first, 0)] if len(frame) else ():
        if [tidy(cell).casefold() for cell in rows[at].cells] == names:
            return at, filled[first:]
    raise DataError(f"'{data}' has no clear rows to score. Save it as CSV with one header row.")


def _scores(fit: Fit, frame: pd.DataFrame, names: list[str], missing: Missing) -> pd.DataFrame:
    """Each variable's probabilities and likeliest class, and a note on rows that need one."""
    models = fit._scorer.models
    needed = {name for m in models for name in (*m.spec.items, *m.spec.covariates)}
    names = [name for name in dict.fromkeys(names) if name in needed or name in frame]
    stated = [each for each in (fit._scorer.missing, missing) if isinstance(each, Mapping)]
    code_columns(frame, (), missing)  # stops at a name that is no column
    codes = {n: [*missing_codes(fit._scorer.missing, n), *missing_codes(missing, n)] for n in names}
    for name in names:
        if not missing_codes(fit._scorer.missing, name) and not any(codes[name]):
            codes[name] = []  # all its values are real, even NA
    columns, notes = code_columns(frame, names, codes), pd.Series("", frame.index, object)
    levels = {c.name: own.levels for m in models for c, own in m.codings.items() if own.levels}
    levels |= {name: own for model in models for name, own in model.categories.items()}
    counts = {name for m in models for name, own in m.responses.items() if own.scale.whole}
    settled = {*levels, *(name for each in stated for name in each)}
    for name, column in columns.items():
        if name in levels and (odd := column.recode(levels[name], unseen=-2) == -2).any():
            unseen = np.array(column.levels, object)[column.codes[odd]]
            notes[odd] += np.array([f"unseen {name}: {value}; " for value in unseen], object)
            _warn(
                f"Column '{name}' has {listing(dict.fromkeys(unseen))} in {odd.sum():,} rows, but "
                f"the model knows only {listing(levels[name])}. Those rows are not scored; recode "
                "them, or use --missing if they mean no answer."
            )
    # 999 years of age would be scored like any other number.
    settled |= {name for name, column in columns.items() if len(column.values) < 2}
    check_columns(columns, stated=settled, counts=counts)
    for name in dict.fromkeys(name for model in models for name in model.spec.covariates):
        notes[columns[name].codes < 0] += f"no {name}; "
    if not (usable := ~notes.str.contains("(?:^|; )unseen ")).any():
        raise DataError("Every row has a category that the model has not seen. Recode the data.")
    known = {name: frame[name].mask(column.codes < 0) for name, column in columns.items()}
    posterior = fit.posterior(pd.DataFrame(known)[usable]).reindex(frame.index).to_numpy()
    added: dict[str, object] = {}
    for variable, labels in fit._labels.items():
        own, posterior = posterior[:, : len(labels)], posterior[:, len(labels) :]
        prefix = f"{variable}_" if len(fit._labels) > 1 else ""
        added |= {f"p_{prefix}{label}": own[:, k] for k, label in enumerate(labels)}
        shown = np.array([f"class {k}" if _is_formula(str(k)) else str(k) for k in labels], object)
        added[f"class_{prefix}".rstrip("_")] = np.where(
            np.isnan(own[:, 0]), "", shown[own.argmax(1)]
        )
        items = fit._model.spec.variable(variable).items
        notes[np.all([columns[i].codes < 0 for i in items], 0)] += f"no item of {variable}; "
    if len(added) < sum(len(labels) + 1 for labels in fit._labels.values()):
        raise OptionError("Two classes have names that are written alike. Relabel them.")
    return pd.DataFrame(added | {"score_note": notes.str.removesuffix("; ")})


def _is_formula(cell: str) -> bool:
    return bool(_FORMULA.match(cell)) and not is_number(cell.strip())


def _text(cell: object, comma: bool) -> str:
    if not isinstance(cell, float):
        return str(cell)
    return "" if np.isnan(cell) else f"{cell:.10f}".replace(".", "," if comma else ".")


def _joined(cells: list[str], separator: str) -> str:
    line = io.StringIO()
    if separator == " ":  # an empty cell would vanish among the spaces
        cells = [cell or "NA" for cell in cells]
    csv.writer(line, delimiter=separator).writerow(cells)
    return line.getvalue().removesuffix("\r\n")


def _warn(message: str) -> None:
    warnings.warn(FitWarning(message), stacklevel=3)
