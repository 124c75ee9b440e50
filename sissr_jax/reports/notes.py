"""The sentences that tell a reader how far the main table can be trusted."""

from collections.abc import Sequence

from sissr_jax.reports.cells import CLOSE_LEAD
from sissr_jax.reports.rows import Row, full_name
from sissr_jax.studies.cost import SIDE

_BUDGETS = {
    "tiny": ", which only checks that a setup runs. The scores say nothing about the methods",
    "cpu": ", which by default narrows the built-in networks and shortens the training",
}


def budget_notes(rows: Sequence[Row]) -> list[str]:
    """Names each budget that the rows were trained with."""
    budgets = dict.fromkeys(row.budget for row in rows if row.budget)
    return [f"Trained with budget={name}{_BUDGETS.get(name, '')}." for name in budgets]


def result_notes(rows: Sequence[Row]) -> list[str]:
    """Explains the intervals, marks and costs of the main table."""
    notes = ["In brackets is the 95% interval of the mean, over scenes and seeds."]
    if any(row.needs_seeds for row in rows):
        notes.append(
            "One seed cannot show how much another training would differ. The interval of such a "
            "row is over scenes only, and it is neither tested nor ranked against others. Train "
            "more with `sissr sweep --seeds 0,1,2`."
        )
    if any(lead.may_be_chance for row in rows for lead in row.leads.values()):
        notes.append(CLOSE_LEAD)
    if any(row.gaps for row in rows):
        notes.append("† marks a gap to the baseline that may be chance.")
        baselines = {row.baseline for row in rows}
        if any(not row.baseline and full_name(row) not in baselines for row in rows):
            notes.append("Some rows are not tested: the baseline names no single row like them.")
    elif len(rows) > 1:
        notes.append(
            "To test each row against one of them, add --baseline with a method, a backbone or a "
            "run's folder."
        )
    if devices := sorted({row.cost.device for row in rows if row.cost}):
        notes.append(
            f"FLOPs are multiply-accumulates for one {SIDE}x{SIDE} image. Time is for one scene, "
            f"on {' or '.join(devices)}."
        )
    if not all(row.cost for row in rows):
        notes.append("A result without costs is from an earlier sissr. Delete it to get them.")
    return notes
