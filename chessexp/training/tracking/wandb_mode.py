"""Whether Weights & Biases can be used online, found out without ever prompting."""

import os

import requests
import wandb
from wandb.sdk import wandb_setup

from chessexp.errors import ChessexpError, one_line

SECONDS_TO_ANSWER = 5
NOT_LOGGED_IN = "you are not logged in (run `wandb login`)"


def choose_mode(wanted: str) -> str:
    """Return online, offline or disabled for `logger.mode`."""
    if wanted != "auto":
        return wanted
    stated = os.environ.get("WANDB_MODE", "online")
    if stated != "online":
        return "disabled" if stated == "disabled" else "offline"
    return "offline" if online_obstacle() else "online"


def checked_settings() -> wandb.Settings:
    """Return W&B's settings for this process, without starting its service."""
    try:
        return wandb_setup.singleton().settings
    except ValueError as error:
        problem = one_line(error).partition(" For further information")[0]
        raise ChessexpError(f"W&B: {problem}. Correct or unset that WANDB_ variable.") from error


def online_obstacle() -> str | None:
    """Return why W&B cannot be used online, or None if it can."""
    settings = checked_settings()
    # Login's greeting asks the server for a name, and if it is down the exit can hang for ever.
    silent, settings.silent = settings.silent, True
    try:
        if not wandb.login(prompt=False, verify=False):
            return NOT_LOGGED_IN
    except wandb.Error as error:
        return str(error)
    finally:
        settings.silent = silent
    server = settings.base_url
    try:
        status = requests.head(server, timeout=SECONDS_TO_ANSWER).status_code
    except requests.RequestException:
        return f"{server} cannot be reached"
    return f"{server} answers with status {status}" if status in (502, 503, 504) else None
