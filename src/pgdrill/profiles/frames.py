"""One line of a call chain, as perf and bpftrace print it: `ADDRESS SYMBOL+OFFSET (FILE)`."""

import re
from typing import NamedTuple

from pgdrill.profiles.profile import KERNEL, UNKNOWN

_ADDRESS = re.compile(r"\s*+(?:0x)?([0-9a-f]{1,16})(?:\s++|$)")
_OFFSET = re.compile(r"\+(0x[0-9a-f]{1,16}|\d{1,19})(?= \(|$)")
_FILE_START = re.compile(r"(?:^| )\((?=[/\[]|inlined\)$)")
_FILE_NOISE = re.compile(r"(?: \(deleted\))?(?:\+0x[0-9a-f]+)?$")
_KERNEL_FILE = re.compile(r"\[(?:guest\.)?kernel\.|(?:^|/)vmlinux[^/]{0,99}$|\.ko(?:\.\w+)?$")
_TOKEN = re.compile(r"\(anonymous namespace\)|\boperator ?(?:\(\)|<=>|<<?=?|>>?=?|->)|->|[(){}<>]")
_QUALIFIERS = re.compile(r"(?: const| volatile| &&?)*")
_KERNEL_ENTRY = re.compile(
    r"entry_SYS|asm_(?:exc|sysvec|common)|ret_from_|el[01]t?h?_|secondary_startup|common_startup|0xffff[0-9a-f]{12}"
    r"|(?:async_)?page_fault$|(?:system_call|tracesys)(?:_fastpath|_phase2)?$|apic_timer_interrupt$"
)
_KERNEL_START = 0xFFFF_0000_0000_0000


class Frame(NamedTuple):
    address: int
    symbol: str  # empty when unknown
    offset: int | None
    file: str

    @property
    def in_kernel(self) -> bool:
        return self.address >= _KERNEL_START or bool(_KERNEL_FILE.search(self.file))

    def name(self) -> str:
        name = function_name(self.symbol) if self.symbol else file_name(self.file)
        return name + KERNEL if self.in_kernel else name


def parse_frame(line: str) -> Frame | None:
    address = _ADDRESS.match(line)
    return parse_location(line[address.end() :], int(address[1], 16)) if address else None


def parse_location(text: str, address: int = 0) -> Frame:
    """Parse `SYMBOL+OFFSET (FILE)`. The symbol and the file may hold spaces and brackets, and either may be absent."""
    text = text.rstrip()
    offset = None
    if match := _OFFSET.search(text):
        symbol, file = text[: match.start()], text[match.end() + 2 : -1]
        offset = int(match[1], 16 if "x" in match[1] else 10)
    elif text.endswith(")") and (match := _FILE_START.search(text)):
        symbol, file = text[: match.start()], text[match.end() : -1]
    elif text.endswith(")") and " (" in text and (text.startswith(UNKNOWN) or text.count("(") == 1):
        symbol, _, file = text[:-1].partition(" (")
    else:
        symbol, file = text, ""
    return Frame(address, "" if symbol == UNKNOWN else symbol, offset, _FILE_NOISE.sub("", file, count=1))


def is_kernel_entry(name: str) -> bool:
    """Tell whether the kernel's stacks start at this function."""
    return bool(_KERNEL_ENTRY.match(name))


def unquoted(name: str) -> str:
    """Strip the `b'...'` that some versions of bcc print around a name."""
    return re.sub(r"^b'(.*)'", r"\1", name) if name.startswith("b'") else name


def as_label(command: str) -> str:
    """Return a command's name in a form that can start a folded stack."""
    return command.replace(" ", "_").replace(";", ":")


def on_one_line(name: str) -> str:
    """Replace the line ends in a name, which would split a folded stack."""
    return name.replace("\n", " ").replace("\r", " ")


def file_name(path: str) -> str:
    """Return `[FILE]`, which stands for a function that has no name."""
    if path in ("", "inlined", "unknown"):
        return UNKNOWN
    name = path.rpartition("/")[2].replace(";", ":")
    return name if name.startswith("[") and name.endswith("]") else f"[{name}]"


def function_name(symbol: str) -> str:
    return (_without_arguments(symbol) if "(" in symbol else symbol).replace(";", ":")


def _without_arguments(symbol: str) -> str:
    """Drop each bracketed list that directly follows a name. Those inside a template or a lambda's name stay."""
    kept, start, depth, list_start = [], 0, 0, None
    for token in _TOKEN.finditer(symbol):
        at = token.start()
        if token[0] in ("(", "<", "{"):
            if token[0] == "(" and depth == 0 and at > 0 and symbol[at - 1] not in ". :":
                list_start = at
            depth += 1
        elif token[0] in (")", ">", "}") and depth:
            depth -= 1
            if depth == 0 and list_start is not None:
                kept.append(symbol[start:list_start])
                qualifiers = _QUALIFIERS.match(symbol, token.end())
                start, list_start = qualifiers.end() if qualifiers else token.end(), None
    return "".join([*kept, symbol[start:list_start]])
