"""Sorts the models of a Sweet Home 3D furniture library (.sh3f) into the simulator's kinds."""

import re
import tempfile
import zipfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import trimesh

from sparseg.training.assets.export import export

Entry = dict[str, str]
MIN_SIZE = 0.2  # Metres.
# The first pattern that matches "category/name" gives the kind; None leaves the model out.
KINDS: list[tuple[str, str | None]] = [
    (r"Characters/Sitting", "seated"),
    (r"Characters/Lying", "lying"),
    (r"Characters/(Holding )?(Boy|Girl|Male|Female)$", "standing"),
    (r"Mannequin|Snowman|Doll$|Doors and windows/|Staircases/", None),
    (r"Vehicles/.*bus", "bus"),
    (r"Vehicles/Truck", "truck"),
    (r"Vehicles/(Bicycle|Bike)", "bicycle"),
    (r"Vehicles/(Scooter|Yamaha)|Motorbike", "motorcycle"),
    (r"Fork lift|Pallet|Barrel|Crate|Cardboard box|Cone|ladder|Workbench", "goods"),
    (r"Stroller|Tricycle|Skateboard|Characters/", "street"),
    (r"Vehicles/", "car"),
    (r"Abdominal|high chair|ottoman|Deck chair|Relax|Beach|Corner sofa|Opened", "furniture"),
    (r"chair|sofa|couch|stool|bench|seat$|bank$", "seat"),
    (r"Bedside|tennis|Football|/Table fan|Tablet", "furniture"),
    (r"table|/Desk$|Wooden desk", "table"),
    (r"Living.*(Bamboo|tree|Cactus|plant|Ficus|Flowers|Orchid|Spathi|lily|Yucca|Tulip)", "plant"),
    (r"hydrant|trashcan|Letters|Mailbox|lantern|Wheelbarrow|Hose|Rock$|Exterior/Umbr", "street"),
    (r"Exterior/|Street l|lamppost|Park light|container|Chimney|rug$|carpet|mat$|Fence", None),
    (r"Dress$|Jacket|Suit$|Trousers|Skirt|Hanging|Curtain|Pendant|Chandelier", "hanging"),
]


def _entries(library: zipfile.ZipFile) -> list[Entry]:
    text = library.read("PluginFurnitureCatalog.properties").decode("latin-1")
    entries: dict[str, Entry] = defaultdict(dict)
    for key, number, value in re.findall(r"^(\w+)#(\d+)=(.*?)\r?$", text, re.MULTILINE):
        entries[number][key] = value
    return list(entries.values())


def _size(entry: Entry) -> list[float]:
    return [float(entry[side]) / 100 for side in ("depth", "width", "height")]


def _kind(entry: Entry) -> str | None:
    if max(_size(entry)) < MIN_SIZE:
        return None
    for pattern, kind in KINDS:
        if re.search(pattern, f"{entry['category']}/{entry['name']}", re.IGNORECASE):
            return kind
    if float(entry.get("elevation", 0)) > 100:
        return "hanging"
    return "small" if max(_size(entry)) < 0.65 else "furniture"


def _is_glass(part: trimesh.Trimesh) -> bool:
    opacity = getattr(getattr(part.visual, "material", None), "kwargs", {}).get("d", 1)
    return bool(np.array(opacity, float).min() < 0.9)


def _mesh(entry: Entry, unpacked: Path) -> trimesh.Trimesh:
    """Loads an entry's mesh without its glass, which a lidar sees through."""
    shapes = trimesh.load_scene(unpacked / entry["model"].lstrip("/")).dump()
    parts = [part for part in shapes if isinstance(part, trimesh.Trimesh)]
    opaque = [part for part in parts if not _is_glass(part)] or parts
    mesh = trimesh.util.concatenate([trimesh.Trimesh(p.vertices, p.faces) for p in opaque])
    assert isinstance(mesh, trimesh.Trimesh)
    turn = np.array(entry.get("modelRotation", "1 0 0 0 1 0 0 0 1").split(), float).reshape(3, 3)
    # The library's models have y up, face along z, and get their size from the catalogue.
    whole = (np.vstack([part.vertices for part in parts]) @ turn.T)[:, [2, 0, 1]]
    scale = _size(entry) / np.maximum(np.ptp(whole, axis=0), 1e-6)
    return trimesh.Trimesh((mesh.vertices @ turn.T)[:, [2, 0, 1]] * scale, mesh.faces)


def convert(path: Path, folder: Path) -> int:
    """Returns the number of meshes written."""
    with zipfile.ZipFile(path) as library, tempfile.TemporaryDirectory() as unpacked:
        library.extractall(unpacked)
        wanted = [(entry, kind) for entry in _entries(library) if (kind := _kind(entry))]
        for entry, kind in wanted:
            name = f"{path.stem}-{Path(entry['model']).stem}"
            export(_mesh(entry, Path(unpacked)), folder, kind, name)
    return len(wanted)
