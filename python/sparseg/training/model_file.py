"""sparseg's model file, as docs/model-file.md describes it."""

import json
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from sparseg.training.classes import Class
from sparseg.training.network import Architecture, UNet
from sparseg.training.recipe import Recipe

FORMAT_VERSION = "1"
BUILTIN_NAMES = ("open", "semantickitti")


def builtin_file(name: str) -> bytes:
    # The import is here because nothing else in training needs the compiled module, and the pack
    # for an offline machine does not hold it.
    from sparseg import _native

    return _native.builtin_model(name)


@dataclass
class Model:
    network: UNet
    recipe: Recipe
    classes: list[Class]
    origin: str
    licence: str

    @torch.no_grad()
    def logits(self, points: Tensor) -> Tensor:
        """Returns one row of logits for each point of a cloud."""
        voxels = self.recipe.quantize([points])
        logits = self.network.eval()(voxels.features, voxels.keys)
        return logits[voxels.voxel_of_point]

    def write(self, path: Path) -> None:
        # Batch norm stays in f32: a variance can lie outside f16's range.
        tensors = {
            name: (tensor.half() if name.endswith(".kernel") else tensor).cpu().contiguous()
            for name, tensor in self.network.state_dict().items()
            if not name.endswith("num_batches_tracked")
        }
        classes = [
            {"name": c.name, "id": c.id, "color": c.color}
            | ({"also": c.also} if c.also else {})
            | ({"group": c.group} if c.group else {})
            for c in self.classes
        ]
        metadata = {
            "sparseg_format": FORMAT_VERSION,
            "architecture": json.dumps(asdict(self.network.shape)),
            "input": json.dumps(asdict(self.recipe)),
            "classes": json.dumps(classes),
            "origin": self.origin,
            "licence": self.licence,
        }
        path.write_bytes(save(tensors, metadata))

    @staticmethod
    def read(path: Path) -> "Model":
        """Reads a file, or the built-in `open` or `semantickitti` if no file has that name."""
        if str(path) in BUILTIN_NAMES and not path.is_file():
            with tempfile.NamedTemporaryFile() as file:
                Path(file.name).write_bytes(builtin_file(str(path)))
                return Model.read(Path(file.name))
        if not path.is_file():
            raise ValueError(f"there is no file {path}; give a model file, open or semantickitti")
        try:
            with safe_open(path, "pt") as opened:
                metadata = opened.metadata() or {}
        except SafetensorError as error:
            raise ValueError(f"{path} is not a model file: {error}") from error
        if metadata.get("sparseg_format") != FORMAT_VERSION:
            raise ValueError(f"{path} is not a sparseg model file of format {FORMAT_VERSION}")
        recipe = Recipe.from_json(json.loads(metadata["input"]))
        classes = [Class(**entry) for entry in json.loads(metadata["classes"])]
        shape = Architecture.from_json(json.loads(metadata["architecture"]))
        network = UNet(shape, len(recipe.features), len(classes))
        network.load_state_dict(load_file(path))
        return Model(network, recipe, classes, metadata["origin"], metadata["licence"])
