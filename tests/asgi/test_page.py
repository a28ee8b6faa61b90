"""The on-call page, in Chromium. Screenshots go to STATECHART_SCREENSHOTS, if that names a folder."""

import contextlib
import os
import shutil

import pytest
from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from playwright.sync_api import sync_playwright

import statechart
from statechart.integrations.asgi import _page
from tests.asgi.support import TICKET, app_of, serve, served
from tests.helpers import ROOT, Clock

MARKUP = '<img src=x onerror="alert(1)">/é?&#'


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        pytest.skip("needs chromium on the PATH: apt install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--no-proxy-server"])


@pytest.fixture(scope="module")
def site():
    """A store with one of every kind of trouble, mounted below a host's own path."""

    def charge(message):
        if message.data["amount"] == 13:
            raise TimeoutError("the provider did not answer in 30 s")
        return {"code": "00"}

    def work(message):
        raise ConnectionError(f"cannot reach {MARKUP}")

    clock, payment = Clock(), statechart.load(ROOT / "charts" / "payment.scxml")
    with statechart.connect(":memory:", clock=clock) as store:
        for id, amount in [("pay-41", 13), ("pay-42", 2500), ("pay-43", 900)]:
            store.create(payment, id, {"amount": amount}, actor="shop")
            store.send(id, "submit", actor="shop", roles=["merchant"])
        for id, data, event in [("t-dead", {}, "work"), ("t-failing", {"n": 1}, "nap")]:
            store.create(TICKET, id, data)
            store.send(id, event)
        clock.advance(5)
        handlers = {
            "charge": statechart.Handler(charge, repeatable=False),
            "work": statechart.Handler(work, attempts=1),
        }
        statechart.Worker(store, handlers).drain()
        clock.advance(3 * 3600)
        refund = {"id": "re_1", "amount": 500}
        for roles in ([], ["merchant"]):
            with contextlib.suppress(statechart.Refused):
                store.send("pay-42", "refund", refund, actor="alice", roles=roles, key="re_1")
        store.create(TICKET, "t-overdue")
        store.send("t-overdue", "nap")
        store.create(TICKET, MARKUP, {"note": MARKUP}, actor=MARKUP, key=MARKUP)
        store.send_many({"id": MARKUP, "event": "add"} for _ in range(120))
        for number in range(110):
            store.create(payment, f"new-{number:03}")
        clock.advance(300)
        host = FastAPI()
        host.mount("/ops", app_of(store, [payment]))
        with served(host) as address:
            yield f"{address}/ops/"


@pytest.fixture
def page(browser, site):
    """Fails the test if the page loads anything but itself, runs a script or upsets the browser."""
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        page, trouble = context.new_page(), []
        page.on("request", lambda r: r.is_navigation_request() or trouble.append(r.url))
        page.on("console", lambda message: "404" in message.text or trouble.append(message.text))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.goto(site)
        yield page
        assert trouble == []


def look(page, name):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), "it scrolls sideways"
    assert page.locator("script, img, form[method=post]").count() == 0
    if folder := os.environ.get("STATECHART_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png", full_page=True)


def texts(page, selector):
    page.locator(selector).first.wait_for()
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


def open_instance(page, id):
    page.get_by_label("Instance id").fill(id)
    with page.expect_navigation():
        page.get_by_role("button", name="Open").click()


def test_the_overview_shows_counts_and_every_kind_of_trouble(page):
    look(page, "overview")
    counts = texts(page, "#counts tr")
    assert {"created 110 5 min", "unknown 1 3 h", "refunding 1 5 min", "live 4 3 h"} <= set(counts)
    assert texts(page, "#failing td a") == ["t-failing"]
    assert "division by zero" in texts(page, "#failing")[0]
    assert texts(page, "#overdue td a") == ["t-overdue"]
    assert sorted(texts(page, "#idle td a")) == ["pay-41", "pay-43", "t-dead"]
    assert texts(page, "#dead td a") == ["t-dead"]
    assert MARKUP in texts(page, "#dead")[0]
    assert texts(page, "#ambiguous td a") == ["pay-41"]
    assert texts(page, "#undelivered td a") == ["pay-42"]
    page.get_by_label("Idle for").fill("1m")
    with page.expect_navigation():
        page.get_by_role("button", name="Show").click()
    idle = texts(page, "#idle td a")  # the 110 of one state crowd out no other
    assert sum(id.startswith("new-") for id in idle) == 5 and {"pay-41", "pay-42", "t-overdue"} <= set(idle)


def test_a_count_leads_to_its_instances_page_by_page(page):
    with page.expect_navigation():
        page.get_by_role("link", name="created").click()
    assert len(texts(page, "td a")) == 100
    with page.expect_navigation():
        page.get_by_role("link", name="Next page").click()
    assert texts(page, "td a") == [f"new-{number}" for number in range(100, 110)]
    look(page, "list")
    page.get_by_label("State").fill("unknown")
    with page.expect_navigation():
        page.get_by_role("button", name="Filter").click()
    assert texts(page, "td a") == ["pay-41"]


def test_an_instance_shows_its_diagram_data_timers_and_refusals(page):
    if shutil.which("dot") is None:
        pytest.skip("needs Graphviz: apt install graphviz")
    open_instance(page, "pay-42")
    look(page, "instance")
    assert texts(page, "#states mark") == ["refund_open", "refunding"]
    lit = page.locator("#diagram svg .active").all_text_contents()
    assert "refunding" in "".join(lit) and "succeeded" not in "".join(lit)
    assert '"amount": 2500' in texts(page, "#data")[0]
    assert "silence in 10 min" in texts(page, "#timers")[0]
    (refused,) = texts(page, "#history tr.refused")
    assert "alice refused: role" in refused
    with page.expect_navigation():
        page.get_by_role("link", name="full size").click()
    assert "refunding" in "".join(page.locator("svg .active").all_text_contents())


def test_without_graphviz_the_active_states_are_shown_in_their_hierarchy(page, monkeypatch):
    monkeypatch.setenv("PATH", "")
    _page._drawing.cache_clear()
    open_instance(page, "t-failing")
    _page._drawing.cache_clear()
    look(page, "no-graphviz")
    assert page.locator("svg").count() == 0
    assert (texts(page, ".tree > li > mark"), texts(page, ".tree > li > ul > li > mark")) == (
        ["live"],
        ["napping"],
    )
    assert "Install Graphviz" in texts(page, "#states")[0]
    assert "cannot fire" in texts(page, ".alarm")[0]


def test_users_text_stays_text_and_a_long_history_has_pages(page):
    open_instance(page, MARKUP)
    assert (texts(page, "h1"), len(texts(page, "#history tr"))) == ([MARKUP], 101)
    with page.expect_navigation():
        page.get_by_role("link", name="Earlier entries").click()
    assert texts(page, "#history tr td:first-child") == [str(version) for version in range(21, 0, -1)]
    look(page, "markup")
    open_instance(page, f"no {MARKUP}")
    assert texts(page, "h1") == ["Not Found"]
    look(page, "unknown")


def test_it_fits_a_phone_in_the_dark(page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.emulate_media(color_scheme="dark")
    look(page, "phone-overview")
    open_instance(page, "pay-42")
    look(page, "phone-instance")


def test_serve_shows_a_browser_the_page_and_takes_nothing_from_another_origin(browser, tmp_path):
    other = FastAPI()
    other.get("/")(lambda: HTMLResponse("<p>Another origin</p>"))
    post = """url => fetch(url, {method: "POST", mode: "no-cors", body: new Blob(['{"id": "b"}'])})"""
    with serve(tmp_path) as (_, client), served(other) as elsewhere, browser.new_context() as context:
        client.post("/instances", json={"id": "a"})
        page, address = context.new_page(), str(client.base_url.join("/instances"))
        page.goto(str(client.base_url))
        open_instance(page, "a")
        assert texts(page, "h1") == ["a"]
        page.goto(elsewhere)
        with page.expect_response(address) as answer:
            page.evaluate(post, address)
        assert answer.value.status == 403
        assert client.get("/instances/b").status_code == 404
