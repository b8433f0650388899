"""Tests that need a server or tracing skip with a reason where those are missing. In CI they fail instead."""

import functools
import os
import shutil

import pytest
from hypothesis import settings
from playwright.sync_api import expect, sync_playwright
from support.builds import open_workshop
from support.collect import workbench
from support.programs import system_prefix
from support.recordings import unpack

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")
expect.set_options(timeout=30_000)

HEAVY_MARKS = ("server", "tracing", "compiles", "browser")
LONG_TIMEOUT = 3600


@pytest.fixture
def shop():
    with open_workshop() as workshop:
        yield workshop


@pytest.fixture
def bench(tmp_path):
    with workbench(tmp_path) as bench:
        yield bench
        bench.assert_nothing_is_left()


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """A function that returns the run folder of a recording, given its name."""
    folder = tmp_path_factory.mktemp("recordings")
    return functools.cache(lambda name: unpack(name, folder))


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """A function that opens a file's address offline. Any script error, or request for another file, fails the test."""
    contexts, problems = [], []

    def on_console(message):
        if message.type == "error":
            problems.append(message.text)

    def on_request(request):
        if not request.is_navigation_request():
            problems.append(request.url)

    def open_page(address, **options):
        context = browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"], **options)
        contexts.append(context)
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on("dialog", problems.append)
        page.on("console", on_console)
        page.on("request", on_request)
        page.goto(address)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert problems == []


def _skip_reason(item):
    tools = []
    if item.get_closest_marker("tracing"):
        if os.geteuid() != 0:
            return "tracing needs root"
        tools += ["perf", "bpftrace"]
    if item.get_closest_marker("compiles"):
        tools += ["gcc", "make", "bison", "flex"]
    for tool in tools:
        if not shutil.which(tool):
            return f"{tool} is not installed: run `sudo ./analyze setup`"
    if (item.get_closest_marker("server") or item.get_closest_marker("tracing")) and not system_prefix():
        return "no PostgreSQL server is installed"
    return None


def pytest_make_parametrize_id(val, argname):
    """Keep bytes out of a test's name. Gzipped bytes hold the time, and parallel workers must agree on every name."""
    return argname if isinstance(val, bytes) else None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Add the marks that follow from others, and start the long files first so that none is left for the end."""
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker("browser")
        if item.get_closest_marker("compiles") or item.get_closest_marker("slow"):
            item.add_marker(pytest.mark.timeout(LONG_TIMEOUT))
    slow = {item.path for item in items if item.get_closest_marker("slow")}
    heavy = {item.path for item in items if any(map(item.get_closest_marker, HEAVY_MARKS))}
    items.sort(key=lambda item: (item.path not in heavy, item.path not in slow))


def pytest_runtest_setup(item):
    if reason := _skip_reason(item):
        pytest.skip(reason)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"no test may skip in CI: {report.longrepr}"
    return report
