"""The `berth` program."""

import sys


def main() -> None:
    try:
        from berth.cli import main as command_line

        command_line.main()
    except KeyboardInterrupt:  # while it was still being imported
        sys.exit(130)


if __name__ == "__main__":
    main()
