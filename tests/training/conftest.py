"""Replaces the compiled Python module with the sparseg program and the checkout's weights."""

import os
from pathlib import Path

import pytest
import torch

from sparseg.training import model_file, native, program
from sparseg.training.offline import pack


@pytest.fixture(autouse=True)
def plain_build(monkeypatch):
    def builtin_file(name):
        return Path(f"weights/{name}.safetensors").read_bytes()

    monkeypatch.setattr(program, "COMMAND", [os.environ["SPARSEG_PROGRAM"]])
    monkeypatch.setattr(model_file, "builtin_file", builtin_file)
    monkeypatch.setattr(pack, "builtin_file", builtin_file)
    # `sparseg train` changes these settings for the whole process, so they are restored.
    monkeypatch.setattr(native, "library", native.library)
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)
