"""The model card that the Hugging Face Hub shows for an exported folder."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from chessexp.models.interface import input_columns
from chessexp.models.model_file import StoredModel
from chessexp.models.registry import count_parameters

CARD_FILE = "README.md"
_SEAL = "<!-- Written by chessexp export, which leaves an edited card alone: {} -->\n"
_CARD = """\
---
library_name: chessexp
tags:
- chess
- onnx
---

# A chess model that predicts human moves

It gives each legal move the probability that a person would play it. Its card holds what the
model file records: add the training data, the licence and measured results before you publish it.

{facts}

## Use

With chessexp installed, and this repository's name in place of `OWNER/NAME`:

    chessexp move hf:OWNER/NAME --moves "e4 c5"
    chessexp play hf:OWNER/NAME

| File | Holds | Runs with |
|---|---|---|
| `model.onnx` | the graph and its weights | onnxruntime; chessexp's docs/export.md has the inputs |
| `model.safetensors` | the weights and settings | torch, also to train on from (`init_from`) |

Agreement with this model is no evidence that someone played fairly, or did not.

"""


def model_card(stored: StoredModel, packages: Mapping[str, Mapping[str, str]]) -> str:
    """Return the card. Of the training record it shows one count, as the rest may hold paths."""
    facts = {
        "settings": stored.settings,
        "parameters": count_parameters(stored.network),
        "positions seen in training": stored.training.get("positions_seen"),
        "input columns": input_columns(stored.network),
        "package of the architecture, for torch": list(packages["architecture"].values()),
        "packages of the columns, for either file": sorted(set(packages["column"].values())),
    }
    # An indented block, in which no name can turn into markup.
    lines = [f"    {name}: {json.dumps(value)}" for name, value in facts.items() if value]
    return _sealed(_CARD.format(facts="\n".join(lines)))


def is_generated_card(path: Path) -> bool:
    text = path.read_text(encoding="utf-8", errors="replace")
    return text == _sealed("".join(text.splitlines(keepends=True)[:-1]))


def _sealed(text: str) -> str:
    return text + _SEAL.format(hashlib.sha256(text.encode()).hexdigest()[:12])
