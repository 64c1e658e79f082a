"""`python -m fpgame` is the `fpgame` program."""

from fpgame.cli.app import main

if __name__ == "__main__":
    raise SystemExit(main())
