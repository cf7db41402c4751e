"""Meeting constraints at little cost: search freely, and search again only where that fails."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from .engine import CONSTRAINTS, Engine, Hypothesis, Request
from .settings import SearchSettings

MIN_CONSTRAINED_BEAM = 10


def search_with_constraints(
    engine: Engine,
    requests: Sequence[Request],
    settings: SearchSettings,
    between_steps: Callable[[], None] | None = None,
) -> list[list[Hypothesis]]:
    """Return the n best hypotheses of each request, or its one sample, that meet its constraints.

    Most translations meet their constraints unasked. The others are searched for again with a
    wide beam, and under the constraints if the engine can do that. A request may end up with
    fewer hypotheses than were asked for, or with none.

    Args:
        engine: What searches.
        requests: Any of them may have constraints.
        settings: How to search.
        between_steps: Handed on to the engine.
    """
    wanted = 1 if settings.sample else settings.nbest
    free_requests = [replace(request, constraints=None) for request in requests]
    results = engine.search(free_requests, settings, between_steps)

    failed = [
        index
        for index, request in enumerate(requests)
        if request.constraints and not _all_meet(request, results[index][:wanted])
    ]
    if failed:
        second_try = requests if CONSTRAINTS in engine.features else free_requests
        retried = engine.search(
            [second_try[index] for index in failed], _widened(settings, engine), between_steps
        )
        for index, hypotheses in zip(failed, retried, strict=True):
            results[index] = _best_that_meet(requests[index], hypotheses + results[index])
    return [hypotheses[:wanted] for hypotheses in results]


def _widened(settings: SearchSettings, engine: Engine) -> SearchSettings:
    """Return the settings of the second search, which is a beam search even for a sample."""
    beam = settings.beam
    if "beam" in engine.features:
        beam = max(settings.width, MIN_CONSTRAINED_BEAM)
    return settings.model_copy(update={"sample": False, "beam": beam})


def _meets(request: Request, hypothesis: Hypothesis) -> bool:
    assert request.constraints
    unmet = request.constraints.unmet(tuple(hypothesis.ids))
    return unmet is not None and unmet.tokens == 0


def _all_meet(request: Request, hypotheses: list[Hypothesis]) -> bool:
    return bool(hypotheses) and all(_meets(request, hypothesis) for hypothesis in hypotheses)


def _best_that_meet(request: Request, hypotheses: list[Hypothesis]) -> list[Hypothesis]:
    """Rank the distinct hypotheses that meet the request's constraints."""
    distinct = {tuple(hypothesis.ids): hypothesis for hypothesis in hypotheses}
    meeting = [hypothesis for hypothesis in distinct.values() if _meets(request, hypothesis)]
    return sorted(meeting, key=lambda hypothesis: -hypothesis.score)
