"""The options that state a model, and the choice of its numbers of classes."""

import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cyclopts import Parameter

import causalca as lca
from causalca.cli import parsing
from causalca.cli.options import MODEL, given
from causalca.errors import ModelError, OptionError
lazy from causalca.model.terms import quote
lazy from causalca.model.text import parse
lazy from causalca.report.comparisons import best_classes, summarise_comparison
lazy from causalca.report.formats.terminal import as_text

AUTO = "auto"
_NOT_FOR_CHOOSING = ("se", "replicates", "imputations")


@Parameter(name="*", group=MODEL)
@dataclass(frozen=True, kw_only=True)
class Text:
    """
    Args:
        items: The columns that measure the classes, as a,b,c. For mediate, give it for each class
            variable, the mediator's first.
        model: Model text, or a file of it, in place of --items.
        add: A further line of model text, such as "count: visits". Repeatable.
    """

    items: list[str] = field(default_factory=list)
    model: str | None = None
    add: list[str] = field(default_factory=list)

    @property
    def files(self) -> list[Path]:
        path = os.path.expanduser(self.model or "")
        return [Path(path)] if os.path.exists(path) else []

    def text(self, classes: Mapping[str, int]) -> str:
        """`classes` has the name and the number of each class variable that --items describes."""
        lines = self._from_items(classes) if self.model is None else [self._stated(self.model)]
        return "\n".join([*lines, *self.add])

    def _stated(self, model: str) -> str:
        if self.items:
            raise OptionError("--model replaces --items. Give one or the other.")
        if "=~" in model and not self.files:
            return model
        try:
            return Path(os.path.expanduser(model)).read_text("utf-8-sig")
        except OSError as error:
            raise ModelError(
                f"--model is neither model text nor a file that can be read ('{model}': "
                f"{error.strerror}). Model text looks like: c(2) =~ y1 + y2 + y3"
            ) from None
        except UnicodeError:
            raise ModelError(f"Cannot decode '{model}'. Save it as plain text in UTF-8.") from None

    def _from_items(self, classes: Mapping[str, int]) -> list[str]:
        if len(self.items) != len(classes):
            twice = "twice (mediator, then outcome), or once with --latent"
            times = "once, as a,b,c" if len(classes) == 1 else twice
            raise OptionError(f"Give --items {times}. Or give --model instead.")
        return [
            f"{quote(name)}({k}) =~ {' + '.join(map(quote, parsing.names('--items', items)))}"
            for (name, k), items in zip(classes.items(), self.items, strict=True)
        ]


@Parameter(name="*", group=MODEL)
@dataclass(frozen=True, kw_only=True)
class Model(Text):
    """
    Args:
        classes: How many classes, with --items; auto chooses from 1 to 6 by BIC. For mediate, one
            entry for both or two, as 3,2.
        method: one-step, two-step, three-step, bch or naive. By default one-step for fit,
            three-step for effect and two-step for mediate. An observed outcome, or AIPW, takes bch
            or two-step instead.
        assignment: proportional (the default) or modal, for the methods that assign classes.
    """

    classes: str | None = None
    method: str | None = None
    assignment: str | None = None

    def resolve(
        self, variables: Sequence[str], estimation: Mapping[str, Any], json: bool, least: int = 1
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """A verb's arguments and, for `json`, the tables behind any automatic choice.

        `variables` name the class variables that --items describes. Each needs `least` classes.
        """
        wanted = self._wanted(variables)
        counts, tables = {name: k or least for name, k in wanted.items()}, {}
        for name in (name for name, k in wanted.items() if k is None):
            found = _compare(self.text(counts), name, estimation)
            counts[name], tables[name] = best_classes(found), found.table
            if not json or counts[name] < least:
                print(as_text(summarise_comparison(found, name)), end="\n\n", file=sys.stderr)
            if counts[name] < least:
                raise OptionError(
                    f"BIC chooses one class for '{name}', which leaves no effect to estimate. Use "
                    "other items, or give --classes a number."
                )
        own = {"model": self.text(counts), "method": self.method, "assignment": self.assignment}
        return given(own | dict(estimation)), {"comparisons": tables} if json and tables else {}

    def _wanted(self, variables: Sequence[str]) -> dict[str, int | None]:
        """None is for BIC to choose."""
        if self.model is not None:
            if self.classes is not None:
                raise OptionError("--model replaces --items and --classes. Give one or the other.")
            return {}
        if self.classes is None:
            raise OptionError("Give --classes and --items. Or give --model instead.")
        if len(set(variables)) < len(variables):
            raise OptionError("--mediator and --outcome are the same name. Change one.")
        counts = [
            None if entry == AUTO else parsing.numbers("--classes", entry, int)[0]
            for entry in parsing.entries("--classes", self.classes)
        ]
        if len(counts) not in (1, len(variables)) or any(k is not None and k < 1 for k in counts):
            raise OptionError(
                f"--classes takes a positive number or auto for each class variable, not "
                f"'{self.classes}'."
            )
        return dict(zip(variables, counts * len(variables), strict=False))


def _compare(text: str, name: str, estimation: Mapping[str, Any]) -> lca.Comparison:
    """One variable's measurement model, with no predictor of class but those that have DIF."""
    own = parse(text).measurement(name)
    own = own.predicting(name, [line.term for line in own.dif])
    options = {key: value for key, value in estimation.items() if key not in _NOT_FOR_CHOOSING}
    with warnings.catch_warnings():
        # The table marks the numbers that failed, and the chosen fit raises its own doubts.
        warnings.simplefilter("ignore", lca.FitWarning)
        return lca.compare(str(own), se="none", **options)
