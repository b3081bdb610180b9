"""Compiles kernels/all.cu with NVRTC into kernels/generated, or checks that it is up to date."""

import argparse
import ctypes
import re
import sys
from importlib.metadata import distribution
from pathlib import Path

KERNELS = Path(__file__).resolve().parent.parent / "kernels"
# The driver compiles the PTX for a newer GPU, or when it rejects the GPU's cubin.
IMAGES = {f"sm_{sm}.cubin": f"sm_{sm}" for sm in (75, 80, 87, 89, 90)} | {
    "compute_80.ptx": "compute_80"
}
# A driver cannot load the output of a newer compiler, so use the oldest supported CUDA version.
NVRTC_VERSION = "12.2."


def load_nvrtc() -> ctypes.CDLL:
    package = distribution("nvidia-cuda-nvrtc-cu12")
    if not package.version.startswith(NVRTC_VERSION):
        sys.exit(
            f"error: NVRTC is version {package.version}, not {NVRTC_VERSION}x; "
            "run scripts/generate-kernels, which installs the right one"
        )
    folder = Path(str(package.locate_file("nvidia/cuda_nvrtc/lib")))
    ctypes.CDLL(str(folder / "libnvrtc-builtins.so.12.2"))
    return ctypes.CDLL(str(folder / "libnvrtc.so.12"))


def strings(items: list[bytes]) -> ctypes.Array[ctypes.c_char_p]:
    return (ctypes.c_char_p * len(items))(*items)


def compile_for(
    nvrtc: ctypes.CDLL, architecture: str, sources: Path = KERNELS
) -> tuple[bytes, str]:
    """Returns the compiled image (cubin or PTX) and the compiler's log."""
    # Pass only the files' names, so that no local path ends up in the compiled image.
    files = sorted(sources.glob("*.cu*"))
    program = ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(
        ctypes.byref(program),
        b'#include "all.cu"',
        b"sparseg.cu",
        len(files),
        strings([file.read_bytes() for file in files]),
        strings([file.name.encode() for file in files]),
    )
    options = [f"-arch={architecture}".encode(), b"-std=c++17", b"--ptxas-options=-v"]
    failed = nvrtc.nvrtcCompileProgram(program, len(options), strings(options))

    def fetch(what: str) -> bytes:
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
        return buffer.raw

    log = fetch("ProgramLog").rstrip(b"\0").decode()
    if failed or "warning" in log:
        sys.exit(f"{log}\nerror: the kernels do not compile cleanly for {architecture}")
    return (fetch("CUBIN") if architecture.startswith("sm") else fetch("PTX").rstrip(b"\0")), log


def spilling_kernels(log: str) -> list[str]:
    """Returns the kernels that use local memory, for a register spill or for an array."""
    reports = re.findall(r"Function properties for (\w+)\n(.*)", log)
    if not reports:
        sys.exit(f"{log}\nerror: the compiler did not report on spills")
    return [name for name, line in reports if any(map(int, re.findall(r"(\d+) bytes", line)))]


def main() -> None:
    parser = argparse.ArgumentParser("scripts/generate-kernels", description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing; fail if out of date")
    parser.add_argument("--verbose", action="store_true", help="show each kernel's registers")
    parser.add_argument(
        "--ptx-of", type=Path, metavar="FOLDER", help="print the PTX of the kernels in FOLDER"
    )
    parser.add_argument(
        "--for", dest="target", default="compute_80", help="the architecture for --ptx-of"
    )
    arguments = parser.parse_args()
    nvrtc = load_nvrtc()
    if arguments.ptx_of:
        print(compile_for(nvrtc, arguments.target, arguments.ptx_of)[0].decode())
        return
    for name, architecture in IMAGES.items():
        image, log = compile_for(nvrtc, architecture)
        if arguments.verbose:
            print(log)
        if name.endswith(".cubin") and (spilling := spilling_kernels(log)):
            sys.exit(f"error: on {architecture} these spill to local memory: {', '.join(spilling)}")
        path = KERNELS / "generated" / name
        if not arguments.check:
            path.write_bytes(image)
        elif not path.exists() or path.read_bytes() != image:
            sys.exit(
                f"error: kernels/generated/{name} is out of date; run scripts/generate-kernels"
            )
        print(f"kernels/generated/{name}: up to date, {len(image)} bytes")


if __name__ == "__main__":
    main()
