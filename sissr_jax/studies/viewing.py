"""Runs the methods of some results on the scene that a user has chosen to look at."""

import logging
from collections.abc import Sequence

from sissr_jax.errors import InputError, cause_of
from sissr_jax.evaluation.scoring import EvalSetup, Predictor, Stored, Trial
from sissr_jax.studies.closeups import Closeup, View, ViewError
from sissr_jax.studies.predictions import Entry
from sissr_jax.studies.result_files import Result
from sissr_jax.studies.trust import Trusted

logger = logging.getLogger(__name__)


def take_closeups(
    results: Sequence[Result], view: View, trusted: Trusted, entries: Sequence[Entry]
) -> dict[Result, Closeup]:
    """Returns the close-up of each result that has one. That of the default view is stored.

    A result that cannot show the view gets a warning. That is an error only if none can.
    """
    if not view:
        return {x: Closeup(**x.analysis.closeup) for x in results if x.analysis.closeup}
    found, errors, mistake = {}, {}, None
    for result in results:
        try:
            found[result] = _closeup(result, view, trusted, entries)
        except Exception as error:  # A custom backbone or data set may raise anything.
            errors[result.predictions or result.run.folder] = cause_of(error)
            mistake = str(error) if isinstance(error, ViewError) else mistake
    if mistake and not found:
        raise InputError(mistake)
    if not found:
        raise InputError([*errors.values()][-1] if errors else "Tables of spectra have no scenes.")
    for folder, cause in errors.items():
        logger.warning("The figures of the chosen scene leave out %s: %s", folder, cause)
    return found


def _closeup(result: Result, view: View, trusted: Trusted, entries: Sequence[Entry]) -> Closeup:
    view.index_in(result.scenes or [view.scene])  # A misspelt name is refused without any data.
    predictor: Predictor | Stored
    if result.predictions:
        entry = next(x for x in entries if x.is_behind(result))
        setup, scenes, variables = entry.benchmark.setup, entry.benchmark.scenes, {}
        predictor = Stored(lambda _: entry.stored.read(view.index_in(scenes.names)))
    else:
        model, dataset = trusted.open(result.run, result.method)
        setup, scenes = EvalSetup.of(dataset), dataset.split(result.origin.split)
        predictor, variables = setup.compile(model.method), model.variables
    scene, trials = scenes.only([view.index_in(scenes.names)]), list[Trial]()
    setup.score(predictor, variables, scene, ["mrae"], inspect=trials.append)
    return view.of(trials[0], scene.names[0], setup)
