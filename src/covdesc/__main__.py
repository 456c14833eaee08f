"""`python -m covdesc`."""

from covdesc.cli import main

if __name__ == "__main__":
    main()
