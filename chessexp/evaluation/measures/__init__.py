"""The measures, and their metrics by name."""

from chessexp.evaluation.metrics import ON_REQUEST, VALIDATION_METRICS, Metric, by_name

_MEASURED = by_name(
    Metric("top1", "move matching", "%", 2, True, "move_matching", main=True),
    Metric("top1_winner", "on winners' moves", "%", 2, True, "move_matching", main=True),
    Metric("top1_loser", "on losers' moves", "%", 2, True, "move_matching", main=True),
    Metric("book_top1", "book top-1", "%", 1, True, "openings", main=True),
    Metric("match_score", "match score", "%", 1, True, "match", main=True),
    Metric("loss_behind", "loss when behind", "cp", 0, False, "collapse", main=True),
    Metric("puzzles_solved", "puzzles solved", "%", 1, True, "puzzles", main=True),
    Metric("top3", "top-3 matching", "%", 2, True, "move_matching"),
    Metric("log_loss", "log loss", "", 3, False, "move_matching"),
    Metric("opening_rank", "opening rank", "", 2, False, "openings"),
    Metric("loss_level", "loss when level", "cp", 0, False, "collapse"),
    Metric("loss_ahead", "loss when ahead", "cp", 0, False, "collapse"),
    Metric("material_behind", "given away when behind", "pawns", 2, False, "collapse"),
    Metric("material_level", "given away when level", "pawns", 2, False, "collapse"),
    Metric("material_ahead", "given away when ahead", "pawns", 2, False, "collapse"),
)


def known_metrics() -> dict[str, Metric]:
    """Return the metrics of the built-in measures and of validation, in the report's order."""
    return _MEASURED | VALIDATION_METRICS


def find_metric(name: str) -> Metric | None:
    """Return the metric that is reported or logged under the name."""
    return (known_metrics() | ON_REQUEST).get(name)
