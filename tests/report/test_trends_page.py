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

pytestmark = pytest.mark.slow

HOSTILE = "http://evil.example/</script><img/src=x/onerror=alert(1)>\"'.jpg"
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}
on_phone = pytest.mark.parametrize("page", [PHONE], indirect=True, ids=["phone"])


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
    # This picture is small in its first month, and has fourteen other sizes in the two later ones.
    growing = photograph(8)
    records += [
        record(f"http://d.example/{n}.jpg", encoded(growing.resize((96, 72))), "2003-01") for n in range(5)
    ]
    for n in range(14):
        body = encoded(growing.resize((200 + 4 * n, 150 + 3 * n)))
        records.append(record(f"http://d.example/large-{n}.jpg", body, f"2003-0{2 + n % 2}"))
    earlier = gzipped(records)
    cli("imtrends", "build", FIXTURES / "crawl.warc.gz", "-", "-o", "trends", stdin=earlier)
    return cli


@pytest.fixture
def page(browser, site, request):
    """Yield a browser page that fails the test on any error, and on any request for something outside its folder.

    A test that is marked `on_phone` gets a narrow touch screen.
    """
    page = browser.new_page(**getattr(request, "param", {}))
    page.home = (site.folder / "trends/index.html").as_uri()
    problems = []

    def check_message(message):
        if message.type == "error" and not re.search("ERR_FAILED|ERR_FILE_NOT_FOUND", message.text):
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
    assert page.locator(".rank").all_inner_texts()[:10] == [text for _, text in legend]
    assert page.locator("text.number").all_text_contents() == [str(place) for place in range(1, 11)]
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
    expect(page.locator(".readout")).to_have_text("1997-01: 1 image")
    page.keyboard.press("Enter")
    expect(page.locator(".title")).to_have_text("January 1997")
    expect(page.locator(".pair svg[tabindex='0']").last).to_have_attribute(
        "aria-label", "Pictures: 1 with one copy"
    )


def centre(locator):
    box = locator.bounding_box()
    return {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}


def swipe(page, start, end):
    """Move a finger from one point to another."""
    session = page.context.new_cdp_session(page)
    session.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [start]})
    for share in (0.3, 0.6, 1):
        point = {axis: start[axis] + share * (end[axis] - start[axis]) for axis in "xy"}
        session.send("Input.dispatchTouchEvent", {"type": "touchMove", "touchPoints": [point]})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


@on_phone
@pytest.mark.parametrize("view", ["month=2014-06", "picture=0"])
def test_a_phone_shows_the_whole_curve_and_a_finger_chooses_a_month_or_a_period(page, view):
    visit(page, view)
    curve = page.locator("polyline")
    curve.scroll_into_view_if_needed()
    box = curve.bounding_box()
    assert box["x"] > 0 and 250 < box["width"] < 390 - box["x"]
    months = page.locator(".hit")
    swipe(page, centre(months.nth(150)), centre(months.nth(60)))
    expect(page.locator(".title")).to_have_text("January 2002 to July 2009")

    settle(page)
    page.touchscreen.tap(**centre(months.nth(100)))
    expect(page.locator(".title")).to_have_text("May 2005")
    settle(page)
    start = centre(months.nth(20))
    swipe(page, start, start | {"y": start["y"] - 150})
    page.wait_for_function("() => scrollY > 0")
    assert page.url.endswith("#month=2005-05")


def test_a_mouse_chooses_a_period_by_dragging_or_with_shift(page):
    visit(page, "month=2014-06")
    months = page.locator(".hit")
    page.mouse.move(**centre(months.nth(12)))
    page.mouse.down()
    page.mouse.move(**centre(months.nth(35)), steps=3)
    page.mouse.up()
    expect(page.locator(".title")).to_have_text("January 1998 to December 1999")
    expect(page.locator(".readout")).to_have_text("1998-01 to 1999-12: 24 images")
    months.nth(47).click(modifiers=["Shift"])
    expect(page.locator(".title")).to_have_text("January 1998 to December 2000")


@pytest.mark.parametrize(
    ("period", "url"), [("2002-12&to=2003-01", "/0.jpg"), ("2003-03&to=2003-05", "/large-")]
)
def test_a_periods_card_is_a_copy_from_that_period(page, period, url):
    visit(page, f"from={period}")
    _, text = cards(page)[0]
    assert f"d.example{url}" in text
    width = int(re.search(r"(\d+) ×", text)[1])
    expect(page.locator("a.card img").first).to_have_js_property("naturalWidth", width)


def test_the_second_half_of_a_double_click_does_nothing(page):
    visit(page, "month=2014-06")
    page.locator("a.card").first.click()
    settle(page)
    address = page.url
    # Wherever the picture's chart or a variant may lie, the click is not meant for them.
    for target in (page.locator("#history"), page.locator("div.card").first):
        page.mouse.move(**centre(target))
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)
    settle(page)
    assert page.url == address

    visit(page, "month=2014-06")
    page.locator("#later").dblclick()
    expect(page.locator(".title")).to_have_text("August 2014")


@pytest.mark.parametrize(
    ("month", "caption"),
    [
        ("2001-01", "The only picture has 1 copy."),
        ("2009-12", "1 picture has just one, and the most copied has 3."),
        ("2014-06", "just one, and the most copied has {most}."),
    ],
)
def test_captions_follow_their_charts(page, month, caption):
    visit(page, f"month={month}")
    most = re.search(r"(\d+) cop", cards(page)[0][1])[1]
    expect(page.locator(".pair .panel").last).to_contain_text(caption.format(most=most))
    for is_picture in (False, True):
        if is_picture:
            page.locator("a.card").first.click()
            expect(page.locator(".content > p")).to_contain_text("No. 1 under “Most copies” for")
            expect(page.locator("polyline").last).to_be_visible()
        texts = page.locator("title, p, h2, strong").all_text_contents()
        assert not re.search(r"\b1 (copies|images|pictures|hosts|variants|months)", " ".join(texts))


def test_every_variant_can_be_opened_and_the_way_back_leads_to_the_list(page):
    visit(page, "month=2003-02&rank=hosts")
    page.locator("a.card").first.click()
    expect(page.locator("div.card")).to_have_count(12)
    page.get_by_text("Show all 15 variants").click()
    expect(page.locator("div.card")).to_have_count(15)
    last = page.locator("div.card").last
    name = last.locator(".url").inner_text()
    last.click()
    expect(page.locator(".title")).to_contain_text("variant 15")
    expect(page.locator(".urls")).to_have_text(f"http://{name}")
    expect(page.locator(".content > p")).to_contain_text("Seen only in")
    width = 200 + 4 * int(re.search(r"large-(\d+)", name)[1])
    expect(page.locator(".card img")).to_have_js_property("naturalWidth", width)
    page.locator("#back").click()
    expect(last.locator("a")).to_be_focused()
    page.locator("#back").press("Enter")
    expect(page.locator("a.card").first).to_be_focused()
    assert page.url.endswith("#month=2003-02&rank=hosts")


def test_a_page_that_is_stale_says_to_reload(page, cli):
    def add(month):
        crawl = record(f"http://a.example/{month}", encoded(landscape(0)), month)
        cli("imtrends", "build", "-", "--add-to", "t", stdin=crawl)

    add("2014-01")
    page.home = (cli.folder / "t/index.html").as_uri()
    visit(page, "month=2014-01")
    expect(page.locator("#totals")).to_have_text("1 image in 1 month")
    expect(page.locator("#stale")).to_be_hidden()
    add("2014-02")
    page.locator("a.card").click()
    expect(page.locator("#stale")).to_be_visible()
    page.locator("#reload").click()
    expect(page.locator("#totals")).to_have_text("2 images in 2 months")
    expect(page.locator("#stale")).to_be_hidden()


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
