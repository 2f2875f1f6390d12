"""`python -m normviz` is the `normviz` command."""

from normviz.cli import main

if __name__ == "__main__":
    main(prog_name="normviz")
