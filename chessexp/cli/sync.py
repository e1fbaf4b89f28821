"""`chessexp sync`"""

from pathlib import Path

from chessexp.cli.flags import Json
from chessexp.formatting import print_json


def sync(folder: Path, /, *, dry_run: bool = False, json: Json = False) -> None:
    """Upload a study's offline W&B runs.

    example: chessexp sync outputs/winner_only

    :param folder: a study's folder, or a run's
    :param dry_run: list what would be uploaded
    """
    from chessexp.training.tracking import require_installed

    require_installed("wandb")
    from chessexp.training.tracking.syncing import sync as upload
    from chessexp.training.tracking.syncing import unsynced_parts

    parts = unsynced_parts(folder)
    if parts and not dry_run:
        upload(parts)
    if json:
        print_json({"records": [str(part) for part in parts], "uploaded": not dry_run})
    else:
        verb = "to upload" if dry_run else "uploaded"
        print(*parts, f"{len(parts)} records {verb}.", sep="\n")
