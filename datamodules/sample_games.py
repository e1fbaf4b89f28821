"""The public-domain master games that ship in the package."""

from pathlib import Path

SAMPLE_PATH = Path(__file__).resolve().parent / "sample" / "masters-sample.pgn.zst"
