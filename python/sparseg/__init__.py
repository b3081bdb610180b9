"""Labels every point of a lidar scan with a sparse U-Net, on an NVIDIA GPU or a CPU.

    segmenter = sparseg.Segmenter(model="open")
    labels = segmenter.segment(points)

The code is under Apache-2.0, and the weights of the model `open` under CC BY 4.0. The weights of
the default model, `semantickitti`, are under CC BY-NC-SA 4.0: **for non-commercial use only**.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sparseg._native import VERSION as __version__
    from sparseg._pipeline import Pipeline, Segmenter
    from sparseg._reading import Scan, read
    from sparseg._results import Class, Grid, Labels, Object, Result

__all__ = [
    "Class",
    "Grid",
    "Labels",
    "Object",
    "Pipeline",
    "Result",
    "Scan",
    "Segmenter",
    "__version__",
    "read",
]


def __getattr__(name: str) -> object:
    """Loads the compiled module on first use, so that `sparseg.training` runs without it."""
    if name not in __all__:
        raise AttributeError(f"module 'sparseg' has no attribute {name!r}")
    from sparseg import _native, _pipeline, _reading, _results

    public = {"__version__": _native.VERSION} | vars(_results) | vars(_pipeline) | vars(_reading)
    globals()[name] = public[name]
    return public[name]


def __dir__() -> list[str]:
    return __all__
