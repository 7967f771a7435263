"""Refuses a model that is too large to fit, before any work is spent on it."""

from collections.abc import Mapping, Sequence
from math import prod

from causalca.data.sample import Columns
from causalca.errors import ModelError, listing
from causalca.model.encoding import MOST_CATEGORIES
from causalca.model.spec import Spec
from causalca.model.terms import Covariate

MOST_CELLS = 1024  # of a set of dependent categories, and of a response with its parents
MOST_JOINT_CLASSES = 4096
MOST_PARAMETERS = 5000


def check_cells(names: Sequence[str], sizes: Mapping[str, int]) -> None:
    if prod(sizes[name] for name in names) > MOST_CELLS:
        raise ModelError(
            f"{listing(names)} have more than {MOST_CELLS:,} joint categories. Link fewer of them, "
            "or merge categories."
        )


def check_parameters(count: int) -> None:
    if count > MOST_PARAMETERS:
        raise ModelError(
            f"The model has more than {MOST_PARAMETERS:,} parameters. Use fewer classes, "
            "categories or terms."
        )


def check_classes(spec: Spec) -> None:
    """The likelihood sums out the last variable first, over all that are still linked to it."""
    sizes = {variable.name: variable.classes or 1 for variable in spec.variables}
    scopes = [[name, *spec.parents(name)] for name in spec.names]
    scopes += map(spec.parents, spec.distals)
    for scope in scopes:
        check_cells(scope, sizes)
    for name in reversed(spec.names):
        joint = {other for scope in scopes if name in scope for other in scope}
        if prod(sizes[other] for other in joint) > MOST_JOINT_CLASSES:
            raise ModelError(
                f"{listing(n for n in spec.names if n in joint)} are linked, directly or through "
                f"others, and have more than {MOST_JOINT_CLASSES:,} joint classes. Link fewer."
            )
        scopes = [*(scope for scope in scopes if name not in scope), [*joint - {name}]]


def check_size(spec: Spec, columns: Columns) -> None:
    """With a lower bound on the parameters, since later steps are compiled after step one."""
    check_classes(spec)
    classes = {variable.name: variable.classes or 1 for variable in spec.variables}

    def width(covariate: Covariate) -> int:
        if covariate.name in classes:
            return classes[covariate.name] - 1
        column, function = columns[covariate.name], covariate.function
        nominal = not column.numeric or column.name in spec.nominal
        if function == "C" or (nominal and not function and not spec.declared(column.name)):
            # Too many categories are the compiler's to name.
            return len(column.values) - 1 if len(column.values) <= MOST_CATEGORIES else 0
        return covariate.argument or 1

    own = (variable for variable in spec.variables if variable.name not in spec.aliases)
    items = sum(classes[v.name] * width(Covariate(item)) for v in own for item in v.items)
    terms = (prod(map(width, (Covariate(line.response), *line.term))) for line in spec.structure)
    check_parameters(items + sum(terms))
