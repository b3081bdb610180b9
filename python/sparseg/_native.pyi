from os import PathLike
from typing import final

from typing_extensions import Self

__all__ = ["VERSION", "Pipeline", "Reader", "Results", "Scan", "main"]

_Cloud = tuple[bytes, list[tuple[str, int, int, int]], int, bool]
_Floats = list[float]
_Object = tuple[int, int, float, _Floats, _Floats, float, _Floats, float, bool, bool, list[_Floats]]

VERSION: str

def main(arguments: list[str]) -> int: ...

@final
class Scan:
    def header(self) -> tuple[str, float, str]: ...
    def cloud(self) -> _Cloud: ...

@final
class Reader:
    def __new__(
        cls,
        path: str | PathLike[str],
        topic: str | None,
        floats_per_point: int | None,
        poses: str | PathLike[str] | None,
    ) -> Self: ...
    def next(self) -> Scan | None: ...

@final
class Results:
    def labels(self) -> list[bytearray]: ...
    def masks(self) -> list[bytearray]: ...
    def pose(self) -> list[float] | None: ...
    def objects(self) -> list[_Object]: ...
    def grid(self) -> tuple[bytearray, int, list[float], float, bool]: ...

@final
class Pipeline:
    def __new__(
        cls, file: str | PathLike[str] | None, assignments: list[str], only_labels: bool
    ) -> Self: ...
    def classes(self) -> list[tuple[str, int, tuple[int, int, int]]]: ...
    def process(self, cloud: _Cloud, stamp: float, pose: list[float] | None) -> Results: ...
    def process_recorded(self, scan: Scan) -> Results: ...
