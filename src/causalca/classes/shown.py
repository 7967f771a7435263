"""The classes that `fit` and `compare` show, which every later analysis must keep to."""

from collections.abc import Mapping

from causalca.classes.measurement import Fitter, Reference
from causalca.classes.options import Options
from causalca.classes.step import Step
from causalca.data.sample import Sample
from causalca.inference.sandwich import Weights
from causalca.model.spec import Spec


def shown_classes(
    spec: Spec, sample: Sample, options: Options, earlier: Mapping[str, Reference]
) -> dict[str, Step]:
    """Each class variable's measurement model alone, under the survey weights."""
    fitter = Fitter(sample, options, earlier)
    weights = Weights(sample.weights)
    return {name: fitter.measure(spec.measurement(name), sample, weights) for name in spec.names}
