"""Upgrades for what earlier releases stored, applied on reading: other code sees today's shapes."""

from typing import Any


def upgrade_checkpoint(checkpoint: dict[str, Any], devices: int) -> dict[str, Any]:
    """Add the loss's parts and the device time. `devices` stands in for the unrecorded count."""
    callbacks = checkpoint["callbacks"]
    seconds = callbacks["Progress"]
    device_seconds = (seconds["training"] + seconds["validation"]) * devices
    return checkpoint | {
        "progress": {"parts": {}} | checkpoint["progress"],
        "callbacks": callbacks | {"Progress": {"device": device_seconds} | seconds},
    }


def report_file_list(figures: list[str], tables: tuple[str, ...]) -> dict[str, str]:
    """Return the files of a report by 0.1.0, which listed only its figures, and no digests."""
    return dict.fromkeys([*tables, *(figures or ["val-top1.svg", "val-loss.svg"])], "")


_FIRST_PRETRAINED = "6724bafebd5268b0"  # the digest of pretrained:1


def upgrade_cache_key(stage: str, key: dict[str, Any]) -> dict[str, Any]:
    """A judged match against the first shipped weights did not record their digest."""
    opponent = str(key.get("opponent")).partition("@")[0].strip().lower()
    if stage == "match" and opponent in ("pretrained", "pretrained:1"):
        return {"opponent_model": _FIRST_PRETRAINED} | key
    return key
