"""Write a profile as a gzipped profile.proto."""

import gzip
import math
from typing import NamedTuple

from pgdrill.errors import PgdrillError
from pgdrill.profiles.pprof.messages import OFF_CPU, WRITER_COMMENT, new_message
from pgdrill.profiles.profile import NANOSECONDS_IN, SAMPLES, Profile, Stack, map_stacks

_MAX_VALUE = (1 << 63) - 1
_MAX_ROUNDING = 0.001  # the share of the total that rounding to whole numbers may move


class _Column(NamedTuple):
    name: str
    unit: str
    values: list[int]  # one for each stack


def write_pprof(profile: Profile, drop: str = "") -> bytes:
    """Return the file's content. `drop` is a suffix to take off every frame that has it."""
    merged = map_stacks(profile.stacks, lambda stack: tuple(name.removesuffix(drop) for name in stack))
    stacks = {stack: merged[stack] for stack in sorted(merged) if merged[stack]}
    weights = _Column(*_sample_type(profile), _whole_weights(profile, stacks))
    columns = [*_sample_counts(profile, weights), weights]
    message, strings = new_message(), {"": 0}

    def index(text: str) -> int:
        return strings.setdefault(text, len(strings))

    for column in columns:
        message.sample_type.add(type=index(column.name), unit=index(column.unit))
    message.default_sample_type = index(weights.name)
    message.period_type.CopyFrom(message.sample_type[-1])
    message.period = _period(profile, weights)
    message.comment.extend(map(index, _comments(profile)))
    message.mapping.add(id=1, has_functions=True)  # This tells pprof not to look for symbols.
    ids: dict[str, int] = {}
    for stack, *values in zip(stacks, *(column.values for column in columns), strict=True):
        message.sample.add(location_id=[ids.setdefault(name, len(ids) + 1) for name in stack[::-1]], value=values)
    for name, number in ids.items():
        message.function.add(id=number, name=index(name))
        message.location.add(id=number, mapping_id=1).line.add(function_id=number)
    message.string_table.extend(map(_utf8, strings))
    return gzip.compress(message.SerializeToString(), mtime=0)


def _sample_type(profile: Profile) -> tuple[str, str]:
    if profile.unit in NANOSECONDS_IN:
        if profile.off_cpu:
            return OFF_CPU, "nanoseconds"
        return profile.sample_type or ("under_lock" if profile.under_lock else "cpu"), "nanoseconds"
    if profile.unit == "bytes":
        return profile.sample_type or "space", "bytes"
    name = profile.sample_type or profile.unit
    return name, "count" if profile.unit in (name, SAMPLES) else profile.unit


def _whole_weights(profile: Profile, stacks: dict[Stack, float]) -> list[int]:
    exact = [weight * NANOSECONDS_IN.get(profile.unit, 1) for weight in stacks.values()]
    if sum(exact) > _MAX_VALUE:
        raise PgdrillError(f"{profile.name} has weights that are too large for pprof's 64 bits")
    if sum(abs(weight - round(weight)) for weight in exact) > _MAX_ROUNDING * sum(exact):
        raise PgdrillError(
            f"{profile.name} has fractions as weights, and pprof holds whole numbers. If they are times, give --unit"
        )
    return list(map(round, exact))


def _sample_counts(profile: Profile, weights: _Column) -> list[_Column]:
    """Return a column with each stack's samples. Those are known only if all samples had the same period."""
    if profile.unit == SAMPLES or not profile.counted_samples or not profile.sample_weight:
        return []
    period = sum(weights.values) / profile.counted_samples
    counts = [value / period for value in weights.values]
    if not all(math.isclose(count, round(count), rel_tol=0, abs_tol=1e-6) for count in counts):
        return []
    return [_Column(SAMPLES, "count", list(map(round, counts)))]


def _period(profile: Profile, weights: _Column) -> int:
    if profile.counted_samples:
        return round(sum(weights.values) / profile.counted_samples)
    return round(profile.assumed_sample_weight * NANOSECONDS_IN.get(profile.unit, 1))


def _comments(profile: Profile) -> list[str]:
    comments = [WRITER_COMMENT, *profile.notes]
    if profile.per:
        comments.append(f"Divide by {profile.per.amount:.6g} for the cost per {profile.per.label}.")
    return comments


def _utf8(text: str) -> bytes:
    """Escape the bytes that are not UTF-8, since other readers refuse a file that has any."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace").encode()
