"""A saved result of an earlier format, as the present format would hold it."""

from causalca.storage.values import Json, write_value

_ANALYSES = ("fit", "comparison", "effect", "mediation", "approaches")


def from_version_1(result: Json, written_by: str) -> None:
    """State, in place, the options that version 1 took for granted.

    Their defaults have changed since. A loaded result must refit, and print a call that refits,
    the model that it was computed with.
    """
    settings = result["settings"]
    options = {}
    if result["kind"] in (*_ANALYSES, "power"):
        options["terms"] = "declared"
    if settings.get("mediator_family", "categorical") != "categorical":
        options["mediator_distribution"] = "parametric"
    if result["kind"] in ("mediation", "approaches"):
        options["reference"] = "last"
    if settings.get("cluster") is not None and settings.get("se") == "full":
        options["se"] = "linearized"
    settings.update(options)
    if result["kind"] in _ANALYSES:
        settings.setdefault("added_terms", write_value({}))
    if "call" in result:
        result["call"]["options"].update(options)
    result.setdefault("origin", {"versions": {"causalca": written_by}, "read": {}})
    for part in _nested_results(result):
        from_version_1(part, written_by)


def _nested_results(result: Json) -> list[Json]:
    parts = [result.get("measurement"), result.get("study"), result.get("call", {}).get("model")]
    parts += [part for _, part in result.get("fits", []) + result.get("results", [])]
    return [part for part in parts if isinstance(part, dict)]  # a call's model may be text
