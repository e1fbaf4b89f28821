"""The measures by name."""

from chessexp.plugins import Registry

_BUILT_IN = "chessexp.evaluation.measures.built_in"
MEASURES = Registry(
    "measure",
    {
        "move_matching": f"{_BUILT_IN}:MoveMatchingMeasure",
        "openings": f"{_BUILT_IN}:OpeningsMeasure",
        "match": f"{_BUILT_IN}:MatchMeasure",
        "collapse": f"{_BUILT_IN}:CollapseMeasure",
        "puzzles": f"{_BUILT_IN}:PuzzlesMeasure",
    },
)
