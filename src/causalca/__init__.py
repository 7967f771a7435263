"""Causal inference with latent classes."""

# The imports are lazy, so that `causalca --help` does not wait for numba and pandas.
lazy from importlib.metadata import version

from causalca.errors import DataError, Error, EstimationError, FitWarning, ModelError, OptionError
lazy from causalca.causal.approaches import compare_approaches
lazy from causalca.causal.effect_result import Effect
lazy from causalca.causal.effects import effect
lazy from causalca.causal.mediation import mediate
lazy from causalca.causal.mediation_result import Approaches, Mediation
lazy from causalca.classes.enumeration import Comparison, compare
lazy from causalca.classes.fit_result import Fit
lazy from causalca.classes.fitting import fit
lazy from causalca.classes.nested import compare_nested
lazy from causalca.data.files import example, read
lazy from causalca.estimator import LatentClassModel
lazy from causalca.latent_gold.running import lgs, translate_lgs
lazy from causalca.simulation.papers import Reproduction, paper_designs, reproduce
lazy from causalca.simulation.populations import Population
lazy from causalca.simulation.powers import Power, power
lazy from causalca.simulation.replicates import Design
lazy from causalca.simulation.sampling import simulate
lazy from causalca.simulation.stating import population
lazy from causalca.simulation.studies import Study, study
lazy from causalca.storage.files import load

__all__ = [
    "Approaches",
    "Comparison",
    "DataError",
    "Design",
    "Effect",
    "Error",
    "EstimationError",
    "Fit",
    "FitWarning",
    "LatentClassModel",
    "Mediation",
    "ModelError",
    "OptionError",
    "Population",
    "Power",
    "Reproduction",
    "Study",
    "compare",
    "compare_approaches",
    "compare_nested",
    "effect",
    "example",
    "fit",
    "lgs",
    "load",
    "mediate",
    "paper_designs",
    "population",
    "power",
    "read",
    "reproduce",
    "simulate",
    "study",
    "translate_lgs",
]


def __getattr__(name: str) -> str:
    if name == "__version__":
        return version("causalca")
    raise AttributeError(f"module 'causalca' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
