"""Read one sample type of a profile.proto."""

import itertools
from collections import defaultdict
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from pgdrill.profiles.frames import Frame, on_one_line
from pgdrill.profiles.pprof.messages import OFF_CPU, WRITER_COMMENT, new_message
from pgdrill.profiles.profile import (
    COUNTS,
    KERNEL,
    NANOSECONDS_IN,
    SAMPLES,
    UNKNOWN,
    BadProfile,
    Profile,
    Stack,
    check_depth,
    check_frames,
    check_size,
    sum_by_stack,
    time_unit,
)
from pgdrill.profiles.readers.text_input import choose_event, decode

_MAX_ENTRIES = 5_000_000  # of each table; labels let one stack have many samples


class _SampleType(NamedTuple):
    name: str
    unit: str  # as a Profile has it


def read_pprof(data: bytes, event: str | None = None) -> Profile:
    message = new_message()
    try:
        message.ParseFromString(data)
    except DecodeError:
        raise BadProfile("is a pprof profile that is damaged or cut short") from None
    tables = (message.sample_type, message.sample, message.mapping, message.location, message.function)
    if max(map(len, (*tables, message.string_table, message.comment))) > _MAX_ENTRIES:
        raise BadProfile(f"is a pprof profile with a table of more than the limit of {_MAX_ENTRIES:,} entries")
    strings = {index: on_one_line(decode(text)) for index, text in enumerate(message.string_table)}
    try:
        return _profile(message, strings, event)
    except KeyError:
        raise BadProfile("is a pprof profile that is damaged or cut short: it refers to an entry it lacks") from None


def _profile(message: Any, strings: dict[int, str], event: str | None) -> Profile:
    types = [_sample_type(value_type, strings) for value_type in message.sample_type]
    chosen, problems = _choose_type(types, strings[message.default_sample_type], event)
    name, unit = types[chosen]
    counter = _sample_counter(types, chosen)
    weights, samples = _weights(message, chosen, counter, name)
    if not weights and len(types) > 1:
        others = ", ".join(other.name for other in types if other.name != name)
        raise BadProfile(f"holds no samples of {name}. --event picks one of its other sample types: {others}")
    frames = _frames_by_location(message, strings)
    depths = [sum(len(frames[location]) for location in locations) for locations in weights]
    check_depth(max(depths, default=0))
    check_frames(sum(depths))
    stacks = sum_by_stack(
        (tuple(itertools.chain.from_iterable(frames[location] for location in reversed(locations))) or (UNKNOWN,), sum_)
        for locations, sum_ in weights.items()
    )
    profile = Profile(stacks, unit, samples or None, off_cpu=name == OFF_CPU, sample_type=name, problems=problems)
    profile.kernel_inferred = not any(text.endswith(KERNEL) for text in strings.values())
    if not samples and message.period > 1 and _sample_type(message.period_type, strings).unit == unit:
        profile.assumed_sample_weight = message.period
    return profile


def _sample_type(value_type: Any, strings: dict[int, str]) -> _SampleType:
    name, unit = strings[value_type.type], strings[value_type.unit]
    if unit in ("", "count"):
        return _SampleType(name, SAMPLES if name == "sample" else name or COUNTS)
    return _SampleType(name, time_unit(unit) or unit)


def _choose_type(types: list[_SampleType], default: str, requested: str | None) -> tuple[int, list[str]]:
    """Return the position of the type to read, and a sentence that names the others. The last is pprof's default."""
    names = [sample_type.name for sample_type in types]
    if not names:
        raise BadProfile("is a pprof profile without a sample type")
    first = names.index(default) if default in names else len(names) - 1
    if requested is None:
        counter = _sample_counter(types, first)
        others = [name for position, name in enumerate(names) if position not in (first, counter)]
        return first, choose_event([names[first], *others], None, "sample type")[1]
    name, problems = choose_event(names, requested, "sample type")
    return names.index(name), problems


def _sample_counter(types: list[_SampleType], chosen: int) -> int | None:
    """Return the position of the type that counts the chosen one's samples. A heap's objects are only estimates."""
    if types[chosen].unit == SAMPLES:
        return chosen
    counters = [position for position, sample_type in enumerate(types) if sample_type.unit == SAMPLES]
    return counters[0] if counters and (len(types) == 2 or types[chosen].unit in NANOSECONDS_IN) else None


def _weights(message: Any, chosen: int, counter: int | None, name: str) -> tuple[dict[tuple[int, ...], int], int]:
    """Return the weight of each list of locations, leaf first, and the number of samples behind them or else 0."""
    weights: dict[tuple[int, ...], int] = defaultdict(int)
    samples, type_count = 0, len(message.sample_type)
    for sample in message.sample:
        values, locations = sample.value, sample.location_id
        if len(values) != type_count:
            raise BadProfile("is a damaged pprof profile: a sample does not have one value for each sample type")
        count = 0 if counter is None else values[counter]
        if values[chosen] < 0 or count < 0:
            problem = f"is the difference of two pprof profiles, with negative values of {name}"
            raise BadProfile(f"{problem}: give the two profiles to `pgdrill diff`")
        if values[chosen]:
            check_depth(len(locations))
            weights[tuple(locations)] += values[chosen]
            check_size(len(weights))
            samples += count
    return weights, samples


def _frames_by_location(message: Any, strings: dict[int, str]) -> dict[int, Stack]:
    """Return each location's functions: the one that has the code, and then those that were inlined into it."""
    files = {mapping.id: strings[mapping.filename] for mapping in message.mapping}
    symbols = {function.id: strings[function.name or function.system_name] for function in message.function}
    names_are_final = any(strings[comment] == WRITER_COMMENT for comment in message.comment)

    def name(symbol: str, location: Any) -> str:
        if symbol.endswith(KERNEL) or (symbol and names_are_final):
            return symbol.replace(";", ":")
        return Frame(location.address, symbol, None, files.get(location.mapping_id, "")).name()

    frames = {}
    for location in message.location:
        check_depth(len(location.line))
        inlined = [symbols[line.function_id] if line.function_id else "" for line in location.line]
        frames[location.id] = tuple(name(symbol, location) for symbol in reversed(inlined or [""]))
    if len(frames) < len(message.location) or len(symbols) < len(message.function):
        raise BadProfile("holds several pprof profiles, one after another: merge them with `go tool pprof -proto`")
    return frames
