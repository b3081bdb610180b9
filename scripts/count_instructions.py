"""Counts the instructions in the main loop of each tensor-core kernel, from the shipped cubins."""

import re
import subprocess
from importlib.metadata import distribution
from pathlib import Path

GENERATED = Path(__file__).resolve().parent.parent / "kernels" / "generated"
NVDISASM = str(distribution("nvidia-cuda-nvdisasm").locate_file("nvidia/cu13/bin/nvdisasm"))


def main_loop(kernel: str) -> list[str]:
    """Returns the innermost loop with the most matrix products, which is the widest panel's."""
    instructions: list[str] = []
    labels: dict[str, int] = {}
    loops = []
    for label, instruction in re.findall(r"^(\.L\w+):|^\s+/\*\w+\*/\s+(.*);", kernel, re.M):
        if label:
            labels[label] = len(instructions)
            continue
        instructions.append(instruction)
        if (target := re.search(r"BRA.*\((\.L\w+)\)", instruction)) and target[1] in labels:
            loops.append(instructions[labels[target[1]] :])
    innermost = [loop for loop in loops if sum("BAR.SYNC" in line for line in loop) == 1]
    return max(innermost, key=products_in, default=[])


def products_in(instructions: list[str]) -> int:
    return sum("HMMA" in instruction for instruction in instructions)


def main() -> None:
    for cubin in sorted(GENERATED.glob("*.cubin")):
        listing = subprocess.check_output(
            [NVDISASM, "--print-code", cubin], text=True, stderr=subprocess.DEVNULL
        )
        names_and_code = re.split(r"^\.text\.(\w+):", listing, flags=re.M)[1:]
        for name, code in sorted(zip(names_and_code[::2], names_and_code[1::2], strict=True)):
            if name.startswith("convolve") and products_in(loop := main_loop(code)):
                print(
                    f"{cubin.stem} {name}: {len(loop)} instructions for {products_in(loop)} "
                    f"tensor-core operations, and {len(re.findall('LDL|STL', code))} spills"
                )


if __name__ == "__main__":
    main()
