import pytest

from pgdrill.instruments.syscalls.names import syscall_names


@pytest.mark.parametrize(("machine", "numbers"), [("x86_64", range(335)), ("aarch64", [*range(244), *range(260, 295)])])
def test_every_number_has_a_name(machine, numbers):
    assert {*numbers, *range(424, 451)} <= syscall_names(machine).keys()


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_names_that_other_tables_spell_differently(machine):
    assert {"newfstatat", "fstat", "pread64", "pwrite64", "getdents64"} <= set(syscall_names(machine).values())


def test_an_unknown_machine_has_no_names():
    assert syscall_names("pdp11") == {}
