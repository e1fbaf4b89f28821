"""`python -m chessexp` is the `chessexp` command."""

from chessexp.cli.main import main

if __name__ == "__main__":
    main()
