"""Tell the formats that people attach from their first bytes, without importing their readers."""

import re

_PICTURE = re.compile(rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|%PDF-|RIFF....WEBP", re.S)
_MARKUP = re.compile(rb"^[ \t]*<(?:\?xml|!--|(?:!doctype|(?:\w+:)?svg|html|head|body|div|meta)[\s>]).*", re.I | re.M)
_WEIGHT = re.compile(rb"[ \t][\d.]+\s*$")
_LONG_LINE = 100_000
_PERF_TREE = re.compile(rb'\s*+\[?\s*+\{\s*+"[nlvc]"\s*:')
# profile.proto has no magic number. It starts with the tag of one of its fields, and soon lists a sample type.
_PPROF_TAGS = b"\x0a\x12\x1a\x22\x2a\x32\x38\x40\x48\x50\x5a\x60\x68\x6a\x70\x78"
_PPROF_SAMPLE_TYPE = re.compile(rb"\x0a(?:\x02\x08|[\x04-\x0a](?:\x08.{1,4}\x10|\x10.{1,4}\x08))", re.S)
_GDB_FRAME = re.compile(
    rb"^(?:[ \t>|]|\xc2\xa0|\(gdb\))*+#\d+(?:[ \t]|\xc2\xa0)++"
    rb"(?:0x[0-9a-f]+ in\s|(?!0x).{1,999}? \((?:\)\s|\.\.\.\)|[\w@#]+=|\r?$))",
    re.M,
)
_COLOUR = re.compile(rb"\x1b\[[\d;]*m")


def is_picture(start: bytes) -> bool:
    return bool(_PICTURE.match(start))


def is_markup(start: bytes) -> bool:
    """Tell whether this is XML or HTML. Warnings may come first, and a folded stack may start like a tag."""
    line = _MARKUP.search(start, 0, 2000)
    if line is None:
        return False
    whole_line = start[line.start() :].partition(b"\n")[0]
    # inferno writes one long line, which may happen to be cut after a number.
    return len(whole_line) > _LONG_LINE or not _WEIGHT.search(whole_line[-40:])


def is_perf_tree(start: bytes) -> bool:
    return bool(_PERF_TREE.match(start))


def is_pprof(start: bytes) -> bool:
    return start[:1] in _PPROF_TAGS and bool(_PPROF_SAMPLE_TYPE.search(start))


def is_gdb(start: bytes) -> bool:
    return b"#" in start and bool(_GDB_FRAME.search(_COLOUR.sub(b"", start)))
