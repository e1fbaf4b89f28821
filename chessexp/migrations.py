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
