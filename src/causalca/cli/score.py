"""The command that classifies new people with a saved result."""

# cyclopts needs a default for each group of options, and they are frozen.
# ruff: noqa: B008

from pathlib import Path

import causalca as lca
from causalca.cli.options import Reading
from causalca.cli.output import same_file
from causalca.writing import as_path
lazy from causalca.storage.scored import score_file


def score(
    saved: Path,
    data: Path,
    /,
    *,
    output: Path,
    reading: Reading = Reading(),
    keep_formulas: bool = False,
) -> None:
    """Add class probabilities to a copy of a data file.

    Example: causalca score fit.json new.csv --output scored.csv

    The saved codes for no answer apply, and --missing adds to them.

    Args:
        saved: A result that --save wrote. Of a comparison, the fit that BIC chooses is used.
        data: A file with the model's columns, in any order.
        output: The text file to write: every row and cell of the data, then the new columns.
        keep_formulas: Copy cells such as =1+1 as they are. By default they get an apostrophe, so
            that a spreadsheet does not run them.
    """
    if same_file(output, data) or same_file(output, saved):
        raise lca.OptionError(f"--output would overwrite the input '{output}'. Choose another.")
    result = lca.load(saved)
    fit = result.best if isinstance(result, lca.Comparison) else result
    if not isinstance(fit := getattr(fit, "measurement", fit), lca.Fit):
        raise lca.OptionError(
            f"'{saved}' has no one set of classes to score with. Save the result of fit, compare, "
            "effect or mediate."
        )
    data, output = as_path(data), as_path(output)
    print(score_file(fit, reading.file(data), output, reading.codes, not keep_formulas))
