"""Usage: translate_ptx.py FILE.ptx > FILE.cpp

Turns the compiler's output into C++ for the stand-in, one statement for each instruction, so that
tests see the inline PTX and the optimiser's work. An instruction that it does not know is an error.
"""

import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

# The C++ type for each PTX type. ptx.h defines the types that C++ lacks.
TYPES = {"f32": "float", "f64": "double", "f16": "u16", "pred": "bool"} | {
    f"{kind}{bits}": f"{'s' if kind == 's' else 'u'}{bits}"
    for kind in "sub"
    for bits in (16, 32, 64)
}
REGISTER_TYPES = {"p": "pred", "rs": "b16", "r": "b32", "rd": "b64", "f": "f32", "fd": "f64"}
REGISTER = re.compile(r"%(p|rs|rd|r|fd|f)\d+")
INDICES = {"%tid.x": "threadIdx.x", "%ctaid.x": "blockIdx.x", "%nctaid.x": "gridDim.x"}

# The expression for each opcode without its type. {0}, {1} and so on are the inputs.
EXPRESSIONS = {
    "mov": "{0}",
    "cvta.to.global": "{0}",
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "mul.lo": "{0} * {1}",
    "mul.wide": "widened({0}) * {1}",
    "mad.lo": "{0} * {1} + {2}",
    "div": "{0} / {1}",
    "div.rn": "{0} / {1}",
    "rem": "{0} % {1}",
    "neg": "-{0}",
    "abs": "std::abs({0})",
    "min": "smaller({0}, {1})",
    "max": "larger({0}, {1})",
    "fma.rn": "std::fma({0}, {1}, {2})",
    "fma.rm": "fma_rounding_down({0}, {1}, {2})",
    "rcp.rn": "1 / {0}",
    "sqrt.rn": "std::sqrt({0})",
    "ex2.approx.ftz": "std::exp2({0})",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "not": "inverted({0})",
    "shl": "shifted_left({0}, {1})",
    "shr": "shifted_right({0}, {1})",
    "popc": "__popc({0})",
    "brev": "reversed_bits({0})",
    "bfind.shiftamt": "leading_zeros({0})",
    "bfi": "with_bit_field({0}, {1}, {2}, {3})",
    "selp": "{2} ? {0} : {1}",
    "setp.eq": "{0} == {1}",
    "setp.ne": "is_ordered({0}, {1}) && {0} != {1}",
    "setp.lt": "{0} < {1}",
    "setp.le": "{0} <= {1}",
    "setp.gt": "{0} > {1}",
    "setp.ge": "{0} >= {1}",
    "setp.gtu": "!({0} <= {1})",
    "setp.geu": "!({0} < {1})",
    "setp.num": "is_ordered({0}, {1})",
    "setp.nan": "!is_ordered({0}, {1})",
    "vote.sync.ballot": "__ballot_sync({1}, {0})",
    "match.any.sync": "__match_any_sync({1}, {0})",
}
# The expression for each conversion, found by its whole opcode or else by its rounding mode.
CONVERSIONS = {
    "cvt.f32.f16": "to_float({0})",
    "cvt.rn.f16.f32": "round_to_half({0})",
    "cvt": "{0}",
    "cvt.rn": "{0}",
    "cvt.rmi": "std::floor({0})",
    "cvt.rni": "std::rint({0})",
    "cvt.rzi": "truncated<{type}>({0})",
    "cvt.sat": "smaller(larger({0}, 0.f), 1.f)",
}
# Instructions with no result in a register.
STATEMENTS = {
    "ret": "return;",
    "bra": "goto {0};",
    "bra.uni": "goto {0};",
    "bar.sync": "__syncthreads();",
    "cp.async.commit_group": "commit_copies();",
    "cp.async.wait_group": "await_copies<{0}>();",
}


def read(operand: str, kind: str) -> str:
    """An operand's value as the PTX type `kind`."""
    if register := REGISTER.fullmatch(operand):
        value, held = operand[1:], REGISTER_TYPES[register[1]]
    elif operand[:2] in ("0f", "0d"):
        value, held = f"0x{operand[2:]}u", "b32" if operand[1] == "f" else "b64"
    elif parameter := re.fullmatch(r"\w+_param_(\d+)", operand):
        value, held = f"parameters[{parameter[1]}].data()", "b64"
    elif operand.startswith("_Z"):
        value, held = "shared_address(shared)", "b32"
    else:
        value, held = INDICES.get(operand) or f"{int(operand)}ll", kind
    return converted(value, held, kind)


def write(register: str, value: str, kind: str) -> str:
    found = REGISTER.fullmatch(register)
    assert found, register
    return f"{register[1:]} = {converted(f'({value})', kind, REGISTER_TYPES[found[1]])};"


def converted(value: str, held: str, wanted: str) -> str:
    """Reinterprets the bits between a float and an integer, as a register does."""
    if (held in ("f32", "f64")) != (wanted in ("f32", "f64")):
        return f"same_bits<{TYPES[wanted]}>({value})"
    return f"{TYPES[wanted]}({value})"


def address(operand: str) -> str:
    base, _, offset = operand.strip("[]").partition("+")
    return f"{read(base, 'u64')} + {offset or 0}"


def vector(operand: str) -> list[str]:
    return operand.strip("{}").replace(" ", "").split(",")


@dataclass
class Instruction:
    opcode: str
    operands: list[str]

    @property
    def kind(self) -> str:
        return self.opcode.rpartition(".")[2]

    def memory(self, operand: str, count: int) -> str:
        space = self.opcode.split(".")[1]
        return f"{space}_at<{TYPES[self.kind]}, {count}>({address(operand)})"


def load(it: Instruction) -> str:
    targets = vector(it.operands[0])
    writes = (write(target, f"from[{n}]", it.kind) for n, target in enumerate(targets))
    return f"const auto* from = {it.memory(it.operands[1], len(targets))}; {' '.join(writes)}"


def store(it: Instruction) -> str:
    values = vector(it.operands[1])
    writes = (f"to[{n}] = {read(value, it.kind)};" for n, value in enumerate(values))
    return f"auto* to = {it.memory(it.operands[0], len(values))}; {' '.join(writes)}"


def add_atomically(it: Instruction) -> str:
    return f"*{it.memory(it.operands[0], 1)} += {read(it.operands[1], it.kind)};"


def convert(it: Instruction) -> str:
    rounding, target, source = it.opcode.rsplit(".", 2)
    template = CONVERSIONS.get(it.opcode) or CONVERSIONS[rounding]
    value = template.format(read(it.operands[1], source), type=TYPES[target])
    return write(it.operands[0], f"{TYPES[target]}({value})", target)


def shuffle_up(it: Instruction) -> str:
    value, distance, _, lanes = (read(operand, "u32") for operand in it.operands[1:])
    result, is_in_range = it.operands[0].split("|")
    shuffled = write(result, f"__shfl_up_sync({lanes}, {value}, {distance})", "u32")
    return f"{write(is_in_range, f'threadIdx.x % 32 >= {distance}', 'pred')} {shuffled}"


def copy_async(it: Instruction) -> str:
    to, source, size, present = it.operands
    return f"copy_piece({address(to)}, {address(source)}, {size}, {read(present, 'u32')});"


def load_matrices(it: Instruction) -> str:
    function = "load_matrices_transposed" if ".trans." in it.opcode else "load_matrices"
    writes = (write(to, f"pairs[{n}]", "b32") for n, to in enumerate(vector(it.operands[0])))
    return f"u32 pairs[4]; {function}(pairs, {address(it.operands[1])}); {' '.join(writes)}"


def multiply_matrices(it: Instruction) -> str:
    results, a, b, sums = map(vector, it.operands)
    writes = (write(to, f"sums[{n}]", "f32") for n, to in enumerate(results))
    # m16n8k8 has the first half of m16n8k16's operands, so the second half is filled with zeros.
    a_list, b_list = (
        ", ".join([*(read(pair, "b32") for pair in pairs), *["0"] * (count - len(pairs))])
        for pairs, count in ((a, 4), (b, 2))
    )
    return (
        f"float sums[] = {{{', '.join(read(value, 'f32') for value in sums)}}}; "
        f"multiply_matrices(sums, {{{a_list}}}, {b_list}); {' '.join(writes)}"
    )


def move_halves(it: Instruction) -> str:
    target, source = it.operands
    if target.startswith("{"):
        low, high = vector(target)
        whole = read(source, "b32")
        return f"{write(low, whole, 'b32')} {write(high, f'{whole} >> 16', 'b32')}"
    low, high = (read(half, "b32") for half in vector(source))
    return write(target, f"{low} | {high} << 16", "b32")


SPECIAL: dict[str, Callable[[Instruction], str]] = {
    r"ld\.(param|global|shared)(\.v\d)?\.\w+": load,
    r"st\.(global|shared)(\.v\d)?\.\w+": store,
    r"red\.shared\.add\.u32": add_atomically,
    r"cvt\..*": convert,
    r"shfl\.sync\.up\.b32": shuffle_up,
    r"cp\.async\.cg\.shared\.global": copy_async,
    r"ldmatrix\.sync\.aligned\.m8n8\.x4(\.trans)?\.shared\.b16": load_matrices,
    r"mma\.sync\.aligned\.m16n8k(8|16)\.row\.col\.f32\.f16\.f16\.f32": multiply_matrices,
}


def translate(it: Instruction) -> str:
    for pattern, special in SPECIAL.items():
        if re.fullmatch(pattern, it.opcode):
            return special(it)
    name = it.opcode.removesuffix(f".{it.kind}")
    if it.opcode in STATEMENTS:
        return STATEMENTS[it.opcode].format(*(operand.lstrip("$") for operand in it.operands))
    if it.opcode == "mov.b32" and any(operand.startswith("{") for operand in it.operands):
        return move_halves(it)
    if name not in EXPRESSIONS:
        sys.exit(f"error: the instruction {it.opcode} is new; teach it to translate_ptx.py")
    target, *inputs = it.operands
    values = (read(operand, "pred" if operand[:2] == "%p" else it.kind) for operand in inputs)
    result = "pred" if name.startswith("setp") else "b64" if name == "mul.wide" else it.kind
    return write(target, EXPRESSIONS[name].format(*values), result)


def statements(body: str) -> Iterator[str]:
    for prefix, register in sorted({(found[1], found[0]) for found in REGISTER.finditer(body)}):
        yield f"{TYPES[REGISTER_TYPES[prefix]]} {register[1:]};"
    for line in filter(None, map(str.strip, re.sub(r"(\$\w+:)", r"\1;", body).split(";"))):
        if line.startswith("$"):
            yield f"{line[1:]};"
        elif parts := re.fullmatch(r"(?:@(!?)%(\w+)\s+)?([a-z][\w.]*)\s*(.*)", line, re.S):
            negation, guard, opcode, operands = parts.groups()
            listed = [operand.strip() for operand in re.findall(r"\s*\{.*?\}|[^,]+", operands)]
            condition = f"if ({negation}{guard}) " if guard else ""
            yield f"{condition}{{ {translate(Instruction(opcode, listed))} }}"
        elif not line.startswith("."):
            sys.exit(f"error: cannot read the line {line!r}")


def main() -> None:
    ptx = re.sub(r"//.*", "", Path(sys.argv[1]).read_text())
    shared_bytes = dict(re.findall(r"\.shared .* (\w+)\[(\d+)\]", ptx))
    entry = r"\.entry (\w+)\((.*?)\)\s*\.maxntid (\d+), 1, 1\s*\{(.*?)\n\}"
    listed = []
    print('#include "ptx.h"')
    for name, parameters, threads, body in re.findall(entry, ptx, re.S):
        print(f"static void {name}(const Parameters& parameters) {{")
        for symbol in set(re.findall(r"_Z\w+", body)):
            print(f"void* shared = stand_in::block_memory({shared_bytes[symbol]});")
        print(*statements(body), "}", sep="\n")
        declared = re.findall(r"\.[bu](\d+) \w+(?:\[(\d+)\])?", parameters)
        sizes = ", ".join(str(int(bits) // 8 * int(count or 1)) for bits, count in declared)
        listed.append(f'{{"{name}", {threads}, bind_translated<{name}, {sizes}>}}')
    print(f"const std::vector<stand_in::Kernel> stand_in::translated = {{{', '.join(listed)}}};")


if __name__ == "__main__":
    main()
