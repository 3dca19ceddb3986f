"""Run the command as `python -m nasion.daemon`."""

from nasion.daemon.cli import main

if __name__ == "__main__":
    main()
