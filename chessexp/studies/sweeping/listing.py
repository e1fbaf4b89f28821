"""`study.json`: which runs a study has, and what tells them apart."""

from collections.abc import Sequence
from typing import Any

from chessexp.studies.sweeping.jobs import Job
from chessexp.studies.sweeping.planning import Plan, viable
from chessexp.studies.sweeping.status import FORMAT_VERSION
from chessexp.studies.sweeping.sweep_file import Sweep


def study_listing(
    sweep: Sweep, plans: Sequence[Plan], jobs: Sequence[Job], search: dict[str, Any] | None
) -> dict[str, Any]:
    factors = [key for key in plans[0].variant.factors if key != "seed"]
    listed = [plan.variant.factors for plan in plans]
    baseline = {
        key: value
        for key, value in sweep.baselines().items()
        if any(key in levels and levels[key] == value for levels in listed)
    }
    runs = [
        {
            "folder": job.folder.name,
            "name": job.name,
            "overrides": {**plan.variant.factors, "seed": job.config.get("seed")},
        }
        for plan, job in zip(plans, jobs, strict=True)
    ]
    return {
        "format_version": FORMAT_VERSION,
        "name": jobs[0].config["run"]["study"],
        "description": str(sweep.description).strip(),
        "primary": sweep.primary,
        "purposeful_budgets": len({str(plan.checked.length()) for plan in viable(plans)}) > 1,
        "factors": factors,
        "baseline": baseline,
        "runs": runs,
        "search": search,
    }
