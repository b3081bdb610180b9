"""Writes a zip file that Python can run, with the code, weights, packages, scans and meshes."""

import random
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any, TypeVar

import yaml

from sparseg.training.classes import Targets, read_classes
from sparseg.training.dataset import Dataset, group_by_place
from sparseg.training.mix import Mix, Source, read_mix
from sparseg.training.model_file import builtin_file
from sparseg.training.offline.compact import compress_mesh, compress_scan
from sparseg.training.simulator.meshes import find_meshes, read_triangles

MIB = 1 << 20
TRAINING = Path(__file__).parents[1]
# The meshes' share of the space that is left after the code, the weights and the wheels. The scans
# get the rest.
MESH_SHARE = 0.3
# A larger mesh is skipped, because it would take the space of ten others.
MAX_MESH_BYTES = 60_000
# An allowance for the two headers of one zip member, including its name.
HEADER_BYTES = 400
# The space that is reserved for the mix files.
MIX_BYTES = 50_000
Item = TypeVar("Item")


class Pack:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive, self.size = archive, 0

    def add(self, name: str, data: bytes, method: int = zipfile.ZIP_STORED) -> None:
        self.archive.writestr(name, data, method)
        self.size += self.archive.getinfo(name).compress_size + HEADER_BYTES


@dataclass
class Selection:
    """The scans of one source that have been packed, and the scans that are still waiting."""

    source: Source
    dataset: Dataset
    waiting: Iterator[Path]
    packed: list[Path] = field(default_factory=list)
    size: int = 0


def write_pack(
    path: Path,
    max_bytes: int,
    mix_files: list[Path],
    data: Path,
    meshes: Path,
    wheels: list[Path],
    python_version: str,
) -> str:
    """Writes the pack and returns a summary. Each mix file must be named after its model."""
    mixes = {file.stem: read_mix(file, data, training=True) for file in mix_files}
    partial = path.with_suffix(".partial")
    try:
        with zipfile.ZipFile(partial, "w") as archive:
            pack = Pack(archive)
            _add_programs(pack, list(mixes), wheels, python_version)
            room = max_bytes - MIX_BYTES - pack.size
            mesh_count = _add_meshes(pack, meshes, pack.size + int(MESH_SHARE * room))
            scan_count = _add_mixes(pack, mixes, data, max_bytes - MIX_BYTES)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return f"{path}: {path.stat().st_size / MIB:.1f} MiB, {scan_count} scans, {mesh_count} meshes"


def _add_programs(pack: Pack, models: list[str], wheels: list[Path], python_version: str) -> None:
    pack.add("__main__.py", Path(__file__).with_name("run.py").read_bytes())
    pack.add("python-version.txt", python_version.encode())
    package = TRAINING.parent
    code = [path for path in TRAINING.rglob("*") if path.suffix in (".py", ".c", ".yaml")]
    for path in [package / "__init__.py", package / "__main__.py", *sorted(code)]:
        name = path.relative_to(package.parent).as_posix()
        pack.add(name, path.read_bytes(), zipfile.ZIP_DEFLATED)
    for model in models:
        pack.add(f"weights/{model}.safetensors", builtin_file(model), zipfile.ZIP_DEFLATED)
    for wheel in wheels:
        # Wheels are unpacked, so that the other machine needs no pip. LZMA also makes them a third
        # smaller.
        with zipfile.ZipFile(wheel) as members:
            for member in members.infolist():
                if not member.is_dir():
                    pack.add(f"packages/{member.filename}", members.read(member), zipfile.ZIP_LZMA)


def _round_robin(groups: list[list[Item]]) -> Iterator[Item]:
    """Yields one item of each group in turn, so that any prefix covers many groups."""
    shuffler = random.Random(0)
    shuffled = [
        shuffler.sample(group, len(group)) for group in shuffler.sample(groups, len(groups))
    ]
    return (item for turn in zip_longest(*shuffled) for item in turn if item is not None)


def _add_meshes(pack: Pack, folder: Path, max_bytes: int) -> int:
    """Packs meshes up to `max_bytes` and returns their number. Held-out meshes are left out."""
    count = 0
    kinds = [[(kind, mesh) for mesh in meshes] for kind, meshes in find_meshes(folder).items()]
    for kind, mesh in _round_robin(kinds):
        triangles = read_triangles(mesh.path)
        data = compress_mesh(triangles.vertices, triangles.faces)
        if len(data) > MAX_MESH_BYTES:
            continue
        if pack.size + len(data) + HEADER_BYTES > max_bytes:
            break
        pack.add(f"meshes/{kind}/{mesh.path.stem}.mesh", data)
        count += 1
    return count


def _add_mixes(pack: Pack, mixes: dict[str, Mix], data: Path, max_bytes: int) -> int:
    """Packs the mixes and their scans, and returns the number of scans.

    Each source gets space in proportion to its share of the samples. No validation scan is packed.
    """
    selections = {
        model: [
            Selection(source, source.dataset, _round_robin(group_by_place(source.dataset.paths)))
            for source in mix.sources
            if source.dataset
        ]
        for model, mix in mixes.items()
    }
    growing = [selection for of_mix in selections.values() for selection in of_mix]
    sizes: dict[str, int] = {}
    while growing:
        selection = min(growing, key=lambda it: it.size / it.source.share)
        path = next(selection.waiting, None)
        if path is None:
            growing.remove(selection)
            continue
        name = f"scans/{_folder(selection.dataset, path, data)}/{path.stem}.scan"
        # Two mixes may share a scan.
        if name not in sizes:
            # The scan is packed unlevelled, because training finds its rings before levelling it.
            scan = replace(selection.dataset, roll=0.0, pitch=0.0).read(path)
            compressed = compress_scan(scan.points, scan.labels | scan.instances << 16)
            if pack.size + len(compressed) + HEADER_BYTES > max_bytes:
                growing.remove(selection)
                continue
            pack.add(name, compressed)
            sizes[name] = len(compressed)
        selection.packed.append(path)
        selection.size += sizes[name]
    for model, mix in mixes.items():
        document = _document(model, mix, selections[model], data)
        pack.add(f"mixes/{model}.yaml", yaml.safe_dump(document).encode(), zipfile.ZIP_DEFLATED)
    return len(sizes)


def _folder(dataset: Dataset, scan: Path, data: Path) -> str:
    """Names a folder in the pack. It includes the labels' name, which can differ by mix."""
    return f"{scan.parent.parent.relative_to(data).as_posix()}-{dataset.labels}"


def _document(model: str, mix: Mix, selections: list[Selection], data: Path) -> dict[str, Any]:
    """Returns the contents of a mix file that lists only the packed scans."""
    targets = Targets(read_classes(TRAINING / f"{model}.yaml"))
    train: list[dict[str, Any]] = [
        {"share": source.share, "data": "simulator", "sets": source.sets, "places": source.places}
        for source in mix.sources
        if not source.dataset
    ]
    for selection in selections:
        source, dataset = selection.source, selection.dataset
        if not selection.packed:
            folder = dataset.paths[0].parent.parent
            raise ValueError(f"the pack has no room for a scan of {folder}; raise --mib")
        scans = {
            "folders": sorted({_folder(dataset, path, data) for path in selection.packed}),
            "sensor_height": dataset.sensor_height,
            "roll": dataset.roll,
            "pitch": dataset.pitch,
        }
        # The few packed scans may not show every kind of object that is boxed.
        sets = targets.outside(dataset.boxed_ids()) | source.sets
        lends = source.lends_objects
        train.append({"share": source.share, "data": scans, "sets": sets, "lends_objects": lends})
    return {"origin": mix.origin, "licence": mix.licence, "train": train, "validate": []}
