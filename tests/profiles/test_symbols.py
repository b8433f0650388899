import gzip
import random
import re
import subprocess
from collections import Counter

import pytest
from support.profiles import STACKS

from pgdrill.profiles.profile import BadProfile
from pgdrill.profiles.readers.inputs import read_profile
from pgdrill.profiles.readers.perf_data import read_by_pid
from pgdrill.profiles.symbols.elf import Elf
from pgdrill.profiles.symbols.symbolizer import Symbolizer

PATH = ("main", "exported", "inlined_outer", "inlined_caller", "innermost")


def compiled(folder, *flags):
    program = folder / "my program"
    subprocess.run(["cc", "-O2", "-g", "-rdynamic", *flags, STACKS / "inlined.c", "-o", program], check=True)
    return program


def chain_and_maps(program):
    chain, _, maps = subprocess.run([program], capture_output=True, text=True, check=True).stdout.partition("\n")
    return [int(address, 16) for address in chain.split()], maps


def symbolized_stack(program):
    chain, maps = chain_and_maps(program)
    return Symbolizer(maps).stacks([chain])[0]


@pytest.mark.parametrize("flags", [["-fPIE", "-pie"], ["-fno-PIE", "-no-pie"]])
def test_return_addresses_are_named_by_the_call_before_them(flags, tmp_path):
    assert symbolized_stack(compiled(tmp_path, *flags)) == PATH


def test_a_stripped_function_does_not_take_its_neighbours_name(tmp_path):
    assert symbolized_stack(compiled(tmp_path, "-s")) == ("main", "exported", "[my program]")


def test_a_separate_debug_file_is_used_only_if_it_is_of_this_build(tmp_path):
    program = compiled(tmp_path)
    debug = tmp_path / "symbols.debug"
    subprocess.run(["objcopy", "--only-keep-debug", program, debug], check=True)
    subprocess.run(["objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program], check=True)
    assert symbolized_stack(program) == PATH
    compiled(tmp_path, "-O1", "-s")
    subprocess.run(["objcopy", f"--add-gnu-debuglink={debug}", program], check=True)
    assert symbolized_stack(program) == ("main", "exported", "[my program]")


def test_a_replaced_file_and_an_unmapped_address_get_no_name(tmp_path):
    chain, maps = chain_and_maps(compiled(tmp_path))
    symbolizer = Symbolizer(maps.replace("my program", "my program (deleted)"))
    assert symbolizer.stacks([[chain[0], 16]]) == [("[unknown]", "[my program]")]


def test_without_addr2line_the_symbols_remain(tmp_path, monkeypatch, capsys):
    program = compiled(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert symbolized_stack(program) == ("main", "exported", "innermost")
    assert "install binutils" in capsys.readouterr().err


def test_a_cut_binary_has_no_symbols(tmp_path):
    program = compiled(tmp_path)
    data = program.read_bytes()
    main = int(re.search(r"(\w+) T main", subprocess.check_output(["nm", program], text=True))[1], 16)
    assert Elf(program.name, tmp_path).symbol_at(main)
    for size in (0, 20, 100, len(data) // 2):
        program.write_bytes(data[:size])
        assert Elf(program.name, tmp_path).symbol_at(main) is None


def test_a_binary_with_damaged_headers_raises_nothing(tmp_path):
    program = compiled(tmp_path)
    data, generator = program.read_bytes(), random.Random(0)
    for _ in range(100):
        damaged = bytearray(data)
        for _ in range(5):
            damaged[generator.randrange(-2500, 1000)] = generator.choice([0, 1, 127, 255])  # headers are at both ends
        program.write_bytes(damaged)
        Elf(program.name, tmp_path).symbol_at(4096)


def recorded(folder, *options, flags=()):
    data = folder / "perf.data"
    command = ["perf", "record", "-q", "-N", "-o", data, *options, compiled(folder, *flags), "spin"]
    subprocess.run(command, check=True, capture_output=True)
    return data


@pytest.mark.tracing
@pytest.mark.parametrize("flags", [["-pie"], ["-no-pie"]])
def test_perf_data_has_inlined_functions(flags, tmp_path):
    data = recorded(tmp_path, "-e", "cpu-clock", "-c", "2000000", "--call-graph", "dwarf", flags=flags)
    recording = read_by_pid(data)
    (stacks,) = recording.stacks.values()
    assert stacks.most_common(1)[0][0][-5:] == PATH
    assert stacks.total() == recording.samples * 2_000_000 > 0

    zipped = tmp_path / "perf.data.gz"
    zipped.write_bytes(gzip.compress(data.read_bytes(), 1))
    profile = read_profile(zipped)
    assert profile.unit == "ns"
    assert profile.stacks == {("my_program", *stack): weight for stack, weight in stacks.items()}


@pytest.mark.tracing
def test_perf_data_of_a_stripped_program_names_the_file(tmp_path):
    data = recorded(tmp_path, "-e", "cpu-clock", "-c", "2000000", "--call-graph", "dwarf", flags=["-s"])
    assert Counter(read_profile(data).stacks).most_common(1)[0][0][-3:] == ("main", "exported", "[my program]")


@pytest.mark.tracing
def test_a_cut_perf_data_is_refused(tmp_path):
    data = recorded(tmp_path, "-e", "cpu-clock", "-g")
    data.write_bytes(data.read_bytes()[:2000])
    with pytest.raises(BadProfile, match="damaged or cut short"):
        read_profile(data)


@pytest.mark.tracing
def test_the_folder_of_a_recording_with_threads_is_read(tmp_path):
    spin = ["sh", "-c", "i=0; while [ $i -lt 50000 ]; do i=$((i + 1)); done"]
    argv = ["perf", "record", "--threads", "-N", "-g", "-e", "cpu-clock", "-o", tmp_path / "perf.data", "--", *spin]
    subprocess.run(argv, check=True, capture_output=True)
    assert (tmp_path / "perf.data").is_dir()
    assert {stack[0] for stack in read_profile(tmp_path / "perf.data").stacks} >= {"sh"}
