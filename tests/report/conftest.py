import pytest


@pytest.fixture
def visit(browser):
    """Opens a file's address offline. Any script error, or request for another file, fails the test."""
    contexts, problems = [], []

    def open_page(address, **options):
        context = browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"], **options)
        contexts.append(context)
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on("dialog", problems.append)
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda request: request.is_navigation_request() or problems.append(request.url))
        page.goto(address)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert problems == []
