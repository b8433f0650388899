"""Read the patches in patches/. This is apart from builds/ because sharing a run needs it too."""

import re
from collections import defaultdict

from pgdrill.system.paths import PATCHES


def shipped_texts(name: str) -> dict[int, bytes]:
    """Return each form of a shipped patch, by the first major version that it is for.

    A form is the parts for one version, joined in order: 2-pg15-16.patch is part 2 for PostgreSQL 15 to 16.
    """
    by_major: defaultdict[int, bytes] = defaultdict(bytes)
    for path in sorted((PATCHES / name).glob("*.patch")):
        majors = re.findall(r"\d\d", path.stem)
        for major in range(int(majors[0]), int(majors[-1]) + 1):
            by_major[major] += path.read_bytes()
    return {major: text for major, text in by_major.items() if text != by_major.get(major - 1)}
