"""The page, in a real browser."""

import functools
import http.server
import os
import shutil
import threading

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.crawls import encoded, gzipped, landscape, record
from tests.support import FIXTURES, Cli

HOSTILE = "http://evil.example/</script><img/src=x/onerror=alert(1)>\"'.jpg"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("DMTOOL_NEEDS_BROWSER") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    cli = Cli(tmp_path_factory.mktemp("site"))
    months = [f"{year}-{month:02}" for year in range(1997, 2014) for month in range(1, 13)]
    earlier = gzipped(
        record(HOSTILE, encoded(landscape(100 + n % 50)), month) for n, month in enumerate(months)
    )
    cli("imtrends", "build", FIXTURES / "crawl.warc.gz", "-", "-o", "trends", stdin=earlier)
    return cli


@pytest.fixture
def page(browser, site):
    """Fails on any error in the page, and any request for something outside its folder."""
    page, problems = browser.new_page(), []
    page.home = (site.folder / "trends/index.html").as_uri()
    page.on("pageerror", problems.append)
    page.on("dialog", problems.append)
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on(
        "request",
        lambda r: r.url.startswith((page.home.removesuffix("index.html"), "data:")) or problems.append(r.url),
    )
    yield page
    page.close()
    assert not problems


@pytest.mark.parametrize("rank", ["count", "hosts", "rising"])
def test_a_month_ranks_as_the_command_does(page, site, rank):
    page.goto(f"{page.home}#month=2014-06&rank={rank}")
    expect(page.locator(".title")).to_have_text("June 2014")
    expected = [
        f"#picture={row[1]}"
        for row in site.rows("imtrends", "top", "trends", "--month", "2014-06", "--rank", rank, "-n", 24)
    ]
    assert (
        page.locator("a.card").evaluate_all("cards => cards.map(card => card.getAttribute('href'))")
        == expected
    )
    expect(page.locator("a.card img").first).to_have_js_property("naturalWidth", 192)
    expect(page.locator("svg[role=img]:has(circle, rect)")).to_have_count(3)


def test_keyboard_and_links(page):
    page.goto(f"{page.home}#month=2014-06")
    page.locator("#later").focus()
    for month in ("July", "August"):
        page.keyboard.press("Enter")
        expect(page.locator(".title")).to_have_text(f"{month} 2014")
    for _ in range(5):
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".title")).to_contain_text("Picture")
    expect(page.locator(".title")).to_be_focused()
    page.go_back()
    page.locator("#to").select_option("2014-12")
    expect(page).to_have_url(f"{page.home}#from=2014-08&to=2014-12")


def test_crawled_text_stays_text_and_fits_a_phone(page):
    page.set_viewport_size({"width": 340, "height": 700})
    for view in ("from=1997-01&to=2014-12", "month=2014-06", "month=2001-01"):
        page.goto(f"{page.home}#{view}")
        expect(page.locator(".title")).to_contain_text(view[-7:-3])
        expect(page.locator("polyline")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 340
    page.locator("a.card").click()
    expect(page.locator(".urls")).to_have_text(HOSTILE)
    assert page.evaluate("document.documentElement.scrollWidth") <= 340


def test_it_works_from_a_static_host(page, site):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site.folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page.home = f"http://127.0.0.1:{server.server_port}/trends/"
        page.goto(page.home)
        expect(page.locator("a.card img").first).to_have_js_property("naturalWidth", 192)
        page.wait_for_load_state("networkidle")
        server.shutdown()
