"""From the name that a user types to a `Measure`."""

import re

from chessexp.errors import ChessexpError
from chessexp.evaluation.measures.base import Examination, Measure
from chessexp.evaluation.measures.functions import FunctionMeasure
from chessexp.evaluation.measures.registry import MEASURES


def load_measure(name: str, examination: Examination) -> Measure:
    plugin = MEASURES.find(name)
    if name.lower() == "settings" or not re.fullmatch(r"\w[\w.-]*", name):
        raise ChessexpError(
            f"{plugin} cannot be stored as judged/{name}.json. Rename it, with letters, digits "
            "and underscores."
        )
    loaded = plugin.load()
    is_class = isinstance(loaded, type) and issubclass(loaded, Measure)
    measure: Measure = (loaded if is_class else FunctionMeasure)(plugin, examination)
    return measure
