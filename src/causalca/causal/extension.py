"""The terms that the data call for, beyond the confounders as the user wrote them."""

from collections.abc import Mapping

from causalca.causal.people import People
from causalca.causal.question import Question
from causalca.classes.options import Options
from causalca.classes.step import Step


def extended(
    question: Question, people: People, shown: Mapping[str, Step], options: Options
) -> Question:
    """The question with any added terms."""
    return question
