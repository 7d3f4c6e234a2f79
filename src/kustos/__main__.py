"""Lets `python -m kustos` run the command."""

from kustos.cli.main import main

main()
