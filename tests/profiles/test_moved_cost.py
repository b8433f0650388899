"""Cost that only moved, as it does between two releases, is told from cost that changed."""

import numpy
import pytest
from support.profiles import sampled

from pgdrill.profiles.diff.compare import diff_profiles

TRUNK = "pg;main;serve"
BEFORE = {
    f"{TRUNK};parse": 1500,
    f"{TRUNK};parse;alloc": 500,
    f"{TRUNK};commit": 300,
    f"{TRUNK};commit;old_name": 600,
    f"{TRUNK};commit;old_name;kill": 2000,
    f"{TRUNK};commit;flush": 900,
    f"{TRUNK};read;wait": 4000,
    **{f"{TRUNK};other{number}": 200 for number in range(10)},
}


def diff_of(after, seed=0, before=BEFORE):
    random = numpy.random.default_rng(seed)
    sides = (sampled({stack: int(random.poisson(n)) for stack, n in side.items()}, 1000) for side in (before, after))
    return diff_profiles(*sides)


def verdicts(after, seed=0):
    return {function.name: function.verdict for function in diff_of(after, seed).functions if function.verdict}


def with_replaced(old, new, stacks=BEFORE):
    return {stack.replace(old, new): count for stack, count in stacks.items()}


@pytest.mark.parametrize(
    ("after", "moved"),
    [
        (with_replaced("old_name", "new_name"), {"old_name", "new_name"}),
        (with_replaced("serve;", "serve;wrapper;"), {"wrapper"}),
        (with_replaced("flush", "outer;inner"), {"flush", "outer", "inner"}),
        ({**BEFORE, f"{TRUNK};parse": 500, f"{TRUNK};parse;no_longer_inlined": 1000}, {"parse", "no_longer_inlined"}),
        ({**BEFORE, f"{TRUNK};commit;flush": 200, f"{TRUNK};commit;old_name": 1300}, {"flush", "old_name"}),
    ],
)
def test_a_new_name_a_wrapper_or_inlining_only_moves_cost(after, moved):
    for seed in range(5):
        assert verdicts(after, seed) == dict.fromkeys(moved, "moved")


def test_a_small_real_change_ranks_before_large_moves():
    after = with_replaced("serve;", "serve;wrapper;", with_replaced("old_name", "new_name"))
    first, *rest = diff_of({**after, f"{TRUNK};wrapper;commit;flush;burn": 120}).functions
    assert (first.name, first.verdict) == ("burn", "new")
    assert {function.name for function in rest if function.verdict == "moved"} == {"old_name", "new_name", "wrapper"}


@pytest.mark.parametrize("caller", ["", ";parse", ";read;wait"])
def test_a_new_function_is_real_even_if_its_caller_is_too_large_to_show_it(caller):
    for seed in range(20):
        assert verdicts({**BEFORE, f"{TRUNK}{caller};burn": 120}, seed)["burn"] == "new"


def test_a_renamed_function_that_also_does_more_has_a_real_change_of_its_own():
    after = {**with_replaced("old_name", "new_name"), f"{TRUNK};commit;new_name": 1500}
    [changed] = [function for function in diff_of(after).functions if function.name == "new_name"]
    assert changed.verdict == "more" and changed.real_change is changed.own


def test_a_regression_is_not_excused_by_a_larger_gain_beside_it():
    found = verdicts({**BEFORE, f"{TRUNK};commit;old_name;kill": 200, f"{TRUNK};commit;flush": 1500})
    assert (found["flush"], found["kill"], found["commit"]) == ("more", "less", "less")


def test_in_shares_a_rise_is_not_excused_by_the_fall_that_it_causes():
    diff = diff_profiles(
        sampled({"pg;main;a": 5000, "pg;main;b": 5000}), sampled({"pg;main;a": 9000, "pg;main;b": 1000})
    )
    assert {function.name: function.verdict for function in diff.functions} == {"a": "more", "b": "less", "main": ""}


def test_a_renamed_caller_does_not_get_the_credit_for_a_large_gain_below_it():
    after = {**with_replaced("old_name", "new_name"), f"{TRUNK};commit;new_name;kill": 40}
    diff = diff_of(after)
    found = {function.name: function.verdict for function in diff.functions}
    assert diff.functions[0].name == "kill" and (found["old_name"], found["new_name"]) == ("moved", "moved")


def test_a_call_that_is_removed_is_gone_although_its_callee_has_other_callers():
    before = {**BEFORE, f"{TRUNK};commit;take_lock;alloc": 3000}
    first = diff_of(BEFORE, before=before).functions
    assert {function.name: function.verdict for function in first[:2]}["take_lock"] == "gone"


def test_a_small_new_function_beside_a_large_renamed_one_is_real():
    after = {**with_replaced("flush", "inner", with_replaced("old_name;", "")), f"{TRUNK};read;burn": 120}
    for seed in range(10):
        assert verdicts(with_replaced("read;wait", "read;outer;wait", after), seed)["burn"] == "new"


def test_new_code_does_not_replace_gone_code_of_another_size():
    after = {**with_replaced("flush", "cheaper"), f"{TRUNK};commit;cheaper": 200}
    assert verdicts(after).items() >= {"flush": "gone", "cheaper": "new"}.items()


def test_a_new_function_in_the_same_caller_as_a_renamed_one_is_real():
    for seed in range(20):
        found = verdicts({**with_replaced("flush", "renamed"), f"{TRUNK};commit;burn": 120}, seed)
        assert (found["burn"], found["flush"], found["renamed"]) == ("new", "moved", "moved")
