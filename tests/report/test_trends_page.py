"""The page, in a real browser."""

import functools
import http.server
import re
import threading

import pytest
from PIL import ImageOps
from playwright.sync_api import expect

from tests.crawls import encoded, gzipped, landscape, photograph, record
from tests.support import FIXTURES, Cli

HOSTILE = "http://evil.example/</script><img/src=x/onerror=alert(1)>\"'.jpg"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Build a folder of trends over eighteen years, with a hostile URL and some very long ones."""
    cli = Cli(tmp_path_factory.mktemp("site"))
    months = [f"{year}-{month:02}" for year in range(1997, 2014) for month in range(1, 13)]
    records = [record(HOSTILE, encoded(landscape(100 + n % 50)), month) for n, month in enumerate(months)]
    # Picture 300 tops neither of these months, nor either year, but it tops the two months together.
    for month in ("2009-12", "2010-01"):
        shown = [(300, 2)] + [(int(month[:4]) * 30 + n, 3) for n in range(26)]
        for seed, copies in shown:
            body = encoded(photograph(seed, (64, 48)))
            records += [record(f"http://{month}-{n}.example/{seed}.jpg", body, month) for n in range(copies)]
    wide = photograph(7)
    long_url = f"http://c.example/{'folder/' * 20}"
    for n, image in enumerate([wide] * 110 + [wide.resize((160, 120)), ImageOps.mirror(wide)]):
        records.append(record(f"{long_url}name-{n}.jpg", encoded(image), "2012-05"))
    earlier = gzipped(records)
    cli("imtrends", "build", FIXTURES / "crawl.warc.gz", "-", "-o", "trends", stdin=earlier)
    return cli


@pytest.fixture
def page(browser, site):
    """Yield a browser page that fails the test on any error, and on any request for something outside its folder."""
    page = browser.new_page()
    page.home = (site.folder / "trends/index.html").as_uri()
    problems = []

    def check_message(message):
        if message.type == "error" and "ERR_FAILED" not in message.text:
            problems.append(message.text)

    def check_request(request):
        if not request.url.startswith((page.home.removesuffix("index.html"), "data:")):
            problems.append(request.url)

    page.on("pageerror", problems.append)
    page.on("dialog", problems.append)
    page.on("console", check_message)
    page.on("request", check_request)
    yield page
    page.close()
    assert not problems


@pytest.fixture(scope="module")
def members(site):
    """Return each image's host, month and cluster."""
    return [
        (url.split("/")[2], month, int(id)) for url, month, id in site.rows("imtrends", "members", "trends")
    ]


def visit(page, view):
    page.goto(f"{page.home}#{view}")
    settle(page)


def settle(page):
    """Wait until the page has loaded and drawn its view."""
    page.evaluate("new Promise((resolve) => setTimeout(resolve, 20))")
    expect(page.locator(".content:not([aria-busy])")).to_be_visible()


def cards(page):
    """Return the cluster and the text of each card that is shown."""
    links = page.locator("a.card").evaluate_all("cards => cards.map(card => [card.hash, card.innerText])")
    return [(int(link.partition("=")[2]), text) for link, text in links]


@pytest.mark.parametrize("rank", ["count", "hosts", "rising"])
def test_a_month_has_the_cards_that_the_command_prints_and_its_charts_number_them(page, site, rank):
    visit(page, f"month=2014-06&rank={rank}")
    printed = site.rows("imtrends", "top", "trends", "--month", "2014-06", "--rank", rank, "-n", 24)
    for (id, text), (_, cluster, count, hosts, _, url, width, height) in zip(
        cards(page), printed, strict=True
    ):
        assert id == int(cluster) and url.removeprefix("http://") in text and f"{width} × {height}" in text
        assert re.search(rf"\b{count} cop\w+\s+{hosts} host", text)
    expect(page.locator("a.card img").first).to_have_js_property("naturalWidth", int(printed[0][6]))
    legend = page.locator(".legend a").evaluate_all("links => links.map(link => [link.hash, link.innerText])")
    assert legend == [[f"#picture={row[1]}", f"No. {place}"] for place, row in enumerate(printed[:10], 1)]
    for chart in page.locator(".pair .panel").all():
        expect(chart.locator("text.axis")).to_have_count(2)
        expect(chart.locator("p")).to_contain_text("Each")


@pytest.mark.parametrize(
    ("first", "last", "earlier", "later"),
    [
        ("2014-05", "2014-08", ("2014-01", "2014-04"), None),
        ("2009-12", "2010-01", ("2009-10", "2009-11"), None),
        ("1997-01", "2014-12", ("1997-01", "2005-12"), ("2006-01", "2014-12")),
    ],
)
def test_a_period_has_its_true_top_pictures(page, members, first, last, earlier, later):
    def hosts(id, start, end):
        return [host for host, month, cluster in members if cluster == id and start <= month <= end]

    figures = {
        id: {
            "count": len(hosts(id, first, last)),
            "hosts": len(set(hosts(id, first, last))),
            "rising": len(hosts(id, *later or (first, last))) - len(hosts(id, *earlier)),
        }
        for id in {cluster for _, month, cluster in members if first <= month <= last}
    }
    for rank, spelled in (("count", "{} cop"), ("hosts", "{} host"), ("rising", "+{}")):
        visit(page, f"from={first}&to={last}&rank={rank}")
        best = sorted(
            figures, key=lambda id: (-figures[id][rank], -figures[id]["hosts"], -figures[id]["count"], id)
        )
        assert [id for id, _ in cards(page)] == [id for id in best[:24] if figures[id][rank] > 0]
        assert all(spelled.format(figures[id][rank]) in text for id, text in cards(page))
    expect(page.locator(".note")).to_contain_text(
        re.compile(rf"against \w+ {earlier[0][:4]} to \w+ {earlier[1][:4]}")
    )


@pytest.mark.parametrize("way_back", ["browser", "link"])
@pytest.mark.parametrize("is_reloaded", [False, True])
def test_going_back_restores_the_list(page, way_back, is_reloaded):
    page.set_viewport_size({"width": 400, "height": 600})
    visit(page, "month=2009-12&rank=hosts")
    card = page.locator("a.card").nth(20)
    card.scroll_into_view_if_needed()
    scroll = page.evaluate("scrollY")
    card.click()
    expect(page.locator(".title")).to_be_focused()
    assert page.evaluate("scrollY") == 0 < scroll
    if is_reloaded:
        page.reload()
        settle(page)
    if way_back == "browser":
        page.go_back()
    else:
        page.locator("#back").click()
    expect(card).to_be_focused()
    assert page.url.endswith("#month=2009-12&rank=hosts") and page.evaluate("scrollY") == pytest.approx(
        scroll, abs=2
    )


def test_a_picture_has_its_variants_and_counts_its_urls(page):
    visit(page, "month=2012-05")
    assert cards(page)[0][1].endswith("c.example/…/name-0.jpg")
    page.locator("a.card").first.click()
    expect(page.locator("div.card")).to_have_count(3)
    variants = [" ".join(text.split()) for text in page.locator("div.card").all_inner_texts()]
    for start in ("110 copies 320 × 240", "1 copy 160 × 120", "1 copy mirrored 320 × 240"):
        assert any(text.startswith(start) for text in variants)
    expect(page.locator(".urls li")).to_have_count(100)
    expect(page.locator(".note")).to_have_text("and 12 more")


def test_keyboard(page):
    visit(page, "month=2014-06")
    page.locator("#later").focus()
    for month in ("July", "August"):
        page.keyboard.press("Enter")
        expect(page.locator(".title")).to_have_text(f"{month} 2014")
    page.locator("#from").focus()
    page.keyboard.type("2003", delay=60)
    expect(page.locator(".title")).to_contain_text("2003")
    visit(page, "from=2013&to=2011-1")
    page.locator("#to").focus()
    page.keyboard.type("2012", delay=60)
    expect(page.locator(".title")).to_have_text("January 2011 to January 2012")
    visit(page, "month=2014-06")
    page.locator("#timeline").focus()
    page.keyboard.press("End")
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("Enter")
    expect(page.locator(".title")).to_have_text("November 2014")
    page.keyboard.press("Home")
    expect(page.locator(".readout")).to_contain_text("1997-01: 1 images")
    page.keyboard.press("Enter")
    expect(page.locator(".title")).to_have_text("January 1997")
    expect(page.locator(".pair svg[tabindex='0']").last).to_have_attribute(
        "aria-label", "Pictures: 1 with one copy"
    )


def test_a_month_can_be_tapped_among_hundreds(page):
    page.set_viewport_size({"width": 340, "height": 700})
    visit(page, "month=2014-06")
    target = page.locator(".hit").nth(100)
    assert target.bounding_box()["width"] >= 23.9
    target.click()
    expect(page.locator(".title")).to_have_text("May 2005")


def test_slow_and_failed_loads_lose_no_choice(page, site, hosted):
    held = []
    page.route("**/month-2014-07.js", held.append)
    page.route("**/month-2014-09.js", lambda route: route.abort(), times=1)
    visit(page, "month=2014-06")
    page.locator("#later").click()
    expect(page.locator("#status")).to_have_text("Loading…")
    page.locator("#later").click()
    settle(page)
    august = cards(page)
    held[0].continue_()
    page.wait_for_load_state("networkidle")
    assert cards(page) == august and page.url.endswith("2014-08")
    page.locator("#later").click()
    page.locator("#retry").click()
    expect(page.locator("a.card").first).to_be_visible()
    for unknown in ("month=1980-01", "picture=999999"):
        visit(page, unknown)
        page.locator("#to").select_option("2014-12")
        expect(page.locator("a.card").first).to_be_visible()


def test_crawled_text_stays_text_and_fits_a_phone(page):
    page.set_viewport_size({"width": 340, "height": 700})
    for view in ("from=1997-01&to=2014-12", "month=2014-06", "month=2001-01"):
        page.goto(f"{page.home}#{view}")
        expect(page.locator(".title")).to_contain_text(view[-7:-3])
        expect(page.locator("polyline")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 340
    settle(page)
    page.locator("a.card").click()
    expect(page.locator(".urls")).to_have_text(HOSTILE)
    assert page.evaluate("document.documentElement.scrollWidth") <= 340


@pytest.fixture
def hosted(page, site):
    """Serve the folder over HTTP on this machine, and make that the page's home."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site.folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page.home = f"http://127.0.0.1:{server.server_port}/trends/"
        yield
        page.goto("about:blank")
        server.shutdown()


def test_it_works_from_a_static_host(page, hosted):
    page.goto(page.home)
    expect(page.locator("a.card img").first).to_have_js_property("complete", True)
    assert page.locator("a.card img").first.evaluate("image => image.naturalWidth") > 0
