"""The commands `sparseg train` and `sparseg train-tools`. Each imports only what it needs."""

import argparse
from importlib import import_module

# Each tool's module, its function in that module, and its help text.
TOOLS = {
    "score": (
        "model_tools",
        "score",
        "score a model on held-back scans, or on the validation sets of a mix file",
    ),
    "average": ("model_tools", "average", "blend a fine-tuned model with the original model"),
    "merge-teacher": (
        "model_tools",
        "merge",
        "label points outside boxes where two networks agree",
    ),
    "label-still": ("model_tools", "still", "label static points in a recording of an empty room"),
    "simulate": ("simulator.command", "main", "simulate a scan of a random scene"),
    "meshes": ("assets.command", "main", "fill a folder with meshes for the simulator"),
    "pack": ("offline.command", "main", "pack the training for a machine with no internet"),
}


def run(command: str, arguments: list[str]) -> None:
    if command == "train":
        import_module("sparseg.training.command").main(arguments)
        return
    parser = argparse.ArgumentParser(
        f"sparseg {command}",
        description="Tools that prepare training data, and score or blend models.",
    )
    choices = parser.add_subparsers(dest="tool", required=True)
    for name, (_, _, purpose) in TOOLS.items():
        choices.add_parser(name, help=purpose, add_help=False)
    tool = parser.parse_args(arguments[:1]).tool
    module, function, purpose = TOOLS[tool]
    parser = argparse.ArgumentParser(f"sparseg {command} {tool}", description=purpose)
    getattr(import_module(f"sparseg.training.{module}"), function)(parser, arguments[1:])
