"""A comparison within each slice of the positions, such as endgames or a band of ratings."""

from collections.abc import Iterator, Mapping, Sequence

from chessexp.studies.reporting.comparisons import NO_INTERVAL, Pairing, Row
from chessexp.studies.study_runs import Study

SliceKey = tuple[str, str, str]  # column, label and metric


def slice_keys(study: Study) -> list[SliceKey]:
    keys = list(dict.fromkeys(key for run in study.runs for key in run.slices))
    columns, metrics = [key[0] for key in keys], list(study.metrics)
    known = [key for key in keys if key[2] in metrics]
    return sorted(known, key=lambda key: (metrics.index(key[2]), columns.index(key[0])))


def compare_slices(
    study: Study, change: tuple[str, str, str], where: Mapping[str, str], keys: Sequence[SliceKey]
) -> Iterator[Row]:
    pairing = Pairing(study, *change, where)
    for column, label, metric in keys:
        if by_seed := pairing.scores((column, label, metric), lambda run: run.slices):
            row = pairing.row(metric, by_seed)
            if not row["games"] and by_seed[0][0][0].games:
                # One game: however well the seeds agree, another game may not.
                row |= dict.fromkeys(("low", "high", "detectable"))
                row["verdict_of_finished"] = NO_INTERVAL
                row["verdict"] = row["verdict"] if row["diverged"] else NO_INTERVAL
            yield {"column": column, "label": label, **row, "where": dict(where)}
