"""Keep the source near each line that a run's profiles name."""

import difflib
import re
from collections import defaultdict
from collections.abc import Sequence

import msgspec

from pgdrill.instruments.cpu.readings import CpuProfile
from pgdrill.postgres.builds.build import Build, source_lines
from pgdrill.runs.names import file_stem
from pgdrill.runs.schema import Capture
from pgdrill.runs.writer import RunWriter

_AROUND = 3
_LINE = re.compile(r";@([^;\n]+):(\d+)")


def keep_excerpts(writer: RunWriter, builds: Sequence[Build]) -> None:
    """Every build keeps the lines that any of them ran, so that `diff` can match them across a patch."""
    sampled = [_sampled(writer, build.info.name) for build in builds]
    sources = [source_lines(build, {file for its in sampled for file in its}) for build in builds]
    for info, source in zip(writer.run.manifest.builds, sources, strict=True):
        kept: dict[str, dict[int, str]] = {}
        for file, text in source.items():
            wanted = {
                line
                for lines, its in zip(sampled, sources, strict=True)
                if file in its
                for line in _translated(lines.get(file, set()), its[file], text)
            }
            near = sorted({line + step for line in wanted for step in range(-_AROUND, _AROUND + 1)})
            kept[file] = {line: text[line - 1] for line in near if 0 < line <= len(text)}
        if kept:
            info.excerpts = writer.save(f"sources/{file_stem(info.name)}.json", msgspec.json.encode(kept))


def _sampled(writer: RunWriter, build: str) -> dict[str, set[int]]:
    captures = (one for one in writer.run.measurements.values() if isinstance(one, Capture) and one.cell.build == build)
    paths = [one.lines for capture in captures for one in capture.readings if isinstance(one, CpuProfile) and one.lines]
    found: defaultdict[str, set[int]] = defaultdict(set)
    for path in paths:
        for file, line in set(_LINE.findall(writer.run.file(path).read_text(errors="replace"))):
            found[file].add(int(line))
    return found


def _translated(lines: set[int], source: list[str], target: list[str]) -> set[int]:
    if source == target or not lines:
        return lines
    blocks = difflib.SequenceMatcher(None, source, target).get_matching_blocks()
    return {line - start + its for start, its, count in blocks for line in lines if start < line <= start + count}
