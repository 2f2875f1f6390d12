"""What the compiler and Oclgrind say, as short notes on the learner's lines."""

import re
from typing import NamedTuple

MOST = 6
RACE = "A race."
# Clang's form, and PoCL's, which moves the word "error" to the front.
COMPILER = re.compile(
    r":(\d+):\d+(?: <Spelling=[^\n]*>)?: (?:fatal )?error: (.*)"
    r"|^error: [^\n]*?:(\d+):\d+(?: <Spelling=[^\n]*>)?: (.*)",
    re.MULTILINE,
)
FINDING = re.compile(r"^(?=\w)", re.MULTILINE)  # Oclgrind indents all but a finding's first line


class Note(NamedTuple):
    text: str
    lines: tuple[int, ...] = ()

    def __str__(self) -> str:
        where = " and ".join(map(str, self.lines))
        return f"Line{'s' * (len(self.lines) > 1)} {where}: {self.text}" if where else self.text


def compiler_notes(log: str) -> list[Note]:
    found = (Note(m[2] or m[4], (int(m[1] or m[3]),)) for m in COMPILER.finditer(log))
    return list(dict.fromkeys(found))[:MOST] or [Note(log.strip()[:1500])]


def pasted_signs(source: str) -> list[Note]:
    """A formula's − or · looks right in code, and the compiler's complaint does not name it."""
    code = re.sub(r"//.*|/\*[\s\S]*?\*/", lambda comment: "\n" * comment[0].count("\n"), source)
    found = ((n, re.search(r"[^\x00-\x7f]", line)) for n, line in enumerate(code.split("\n"), 1))
    return [Note(f"“{m[0]}” is not OpenCL C. Type it again.", (n,)) for n, m in found if m][:MOST]


def oclgrind_notes(log: str) -> list[Note]:
    """One note for each kind of fault and place, however many items made it."""
    notes: dict[tuple[str, tuple[int, ...]], Note] = {}
    for finding in FINDING.split(log):
        lines = tuple(sorted({int(n) for n in re.findall(r"At line (\d+)", finding)} - {0}))
        head = finding.partition("\n")[0]
        items = sorted(re.findall(r"Global\((\d+),", finding), key=int) or ["?"]
        memory = "local" if "local" in head else "global"
        if "data race" in head:
            did = "both write" if head.startswith("Write-write") else "read and write"
            cure = "with no barrier between" if memory == "local" else "in no fixed order"
            kind = f"{did} one cell of {memory} memory, {cure}."
            text = f"{RACE} Items {items[0]} and {items[-1]} {kind}"
        elif found := re.match(r"Invalid (read|write)", head):
            kind = f"{found[1]}s outside its array."
            text = f"A bad access. Item {items[0]} {kind}"
        elif "divergence" in head:
            kind = text = "Not every item reaches this barrier. On a GPU the others wait for ever."
        elif "Kernel:" in finding:
            kind = text = re.sub(r" at .*address.*", "", head)
        else:
            continue
        notes.setdefault((kind, lines), Note(text, lines))
    return list(notes.values())[:MOST]
