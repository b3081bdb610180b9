"""The `sparseg` command."""

import signal
import sys

TRAINING_COMMANDS = ("train", "train-tools")


def run_training(command: str, arguments: list[str]) -> int:
    try:
        from sparseg.training import tools

        tools.run(command, arguments)
    except ModuleNotFoundError as error:
        sys.exit(
            f"error: the module {error.name} is missing; "
            """run `pip install ".[train]"` in sparseg's repository"""
        )
    except (ValueError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("error: interrupted")
    return 0


def main() -> int:
    arguments = sys.argv[1:]
    if arguments and arguments[0] in TRAINING_COMMANDS:
        return run_training(arguments[0], arguments[1:])
    from sparseg import _native

    # The Rust code handles Ctrl-C. Python's handler would not run until that code returns.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main(["sparseg", *arguments])


if __name__ == "__main__":
    sys.exit(main())
