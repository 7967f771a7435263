"""The direct effects on items, and what other choices of them would have given."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from causalca.arrays import Floats
from causalca.causal.analysis import MAIN, Outcome
from causalca.causal.dif_search import Choice
from causalca.causal.people import People
from causalca.inference.estimates import COLUMNS
from causalca.model.spec import Regression, Spec
from causalca.model.terms import Covariate, written

Rows = tuple[list[str], list[tuple]]  # column names, and rows that end in an estimate


def dif_table(spec: Spec, choice: Choice) -> pd.DataFrame:
    """A row for each direct effect in the model. Those that the search added have their test."""
    tests, rows = choice.tests, []
    for line in spec.adding(tests).dif:
        test, source = tests.get(line), "confounding" if line in choice.confounding else "search"
        names = spec.variable(line.response).name, line.response, *written([line.term])
        result = (source, test.statistic, test.df, test.p) if test else ("declared", *[np.nan] * 3)
        rows.append((*map(str, names), line.by_class, *result))
    columns = ["variable", "item", "covariate", "by_class", "source", "statistic", "df", "p"]
    return pd.DataFrame(rows, columns=columns)


def rivals_table(outcome: Outcome, differences: Callable[[Floats], Rows]) -> pd.DataFrame:
    """`differences` lays out the values of the main quantity."""
    rows, arm = [], (Covariate(outcome.settings["treatment"]),)
    for terms, (gap, values) in outcome.rivals.items():
        lines = [line for line in terms if isinstance(line, Regression)]
        own = [line.response for line in lines if line.term == arm]
        added = " + ".join(own + ["confounders' DIF"] * (len(own) < len(lines)))
        lead = added or "none", terms == outcome.choice.terms, gap
        rows += [(*lead, *row) for row in differences(values)[1]]
    names = differences(outcome.estimates[MAIN].values)[0]
    return pd.DataFrame(rows, columns=["added", "chosen", "bic", *names, "estimate"])


def determined(profiles: pd.DataFrame, people: People, choice: Choice) -> pd.DataFrame:
    """Profiles by arm, blank for an item with DIF in an arm that never answered it."""
    varying = people.spec.adding(choice.terms).affected_by(people.arms.name)
    for arm, item in people.unasked() if varying else ():
        if item in varying:
            profiles.loc[(profiles["arm"] == arm) & (profiles["item"] == item), COLUMNS] = np.nan
    return profiles
