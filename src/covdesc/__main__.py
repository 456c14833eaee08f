"""`python -m covdesc`."""

from covdesc.cli import run

if __name__ == "__main__":
    run()
