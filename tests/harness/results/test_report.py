"""The report, in a real browser."""

import shutil
from pathlib import Path

import pytest
from helpers import EVERYTHING, query, save, story, write
from playwright.sync_api import expect, sync_playwright

import memsys
from memsys.cli import main

MARKUP = "<img src=x onerror=\"document.title='owned'\"></script>"


@pytest.fixture
def page():
    browser_path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if browser_path is None:
        pytest.skip("install Chromium to test the report in a browser")
    rows = EVERYTHING + story(MARKUP, write("a", f"I keep bees {MARKUP}"), query("q", MARKUP, tags=MARKUP))
    assert main(["eval", "--dataset", save(rows), "--system", "broken:NoGuard", "--out", "run"]) == 0
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=browser_path)
        opened = browser.new_page()
        opened.trouble = []
        opened.on("pageerror", opened.trouble.append)
        opened.on("request", lambda request: request.url.endswith("report.html") or opened.trouble.append(request.url))
        opened.goto(Path("run/report.html").resolve().as_uri())
        yield opened
        browser.close()


def test_the_report_shows_the_last_verdict(page):
    expect(page.locator("h1")).to_have_text("Gate: not judged")
    assert main(["eval", "--dataset", "cases.jsonl", "--system", "broken:Sound", "--out", "sound"]) == 0
    for flags, verdict, cause in (
        (["--limit", "coverage=0.1"], "PASS", "limits coverage=0.1"),
        (["--baseline", "sound"], "REGRESSION", "newly leaked"),
        (["--baseline", MARKUP], "CANNOT JUDGE", "onerror"),
        ([], "CANNOT JUDGE", "memsys baseline run"),
    ):
        main(["gate", "run", *flags])
        page.reload()
        expect(page.locator("h1")).to_have_text(f"Gate: {verdict}")
        expect(page.locator("header.verdict")).to_contain_text(cause)
        if MARKUP not in flags:
            assert ("paired change" in page.locator("#measures").inner_text()) == ("sound" in flags)
        assert (page.trouble, page.locator("img").count(), page.locator("figure svg").count()) == ([], 0, 3)


def test_the_report_works_offline_narrow_and_wide(page):
    expect(page.locator("figure svg")).to_have_count(3)
    for width in (360, 1400):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width

    page.select_option("#kind", "leak_secret")
    expect(page.locator("#failures li:visible")).to_have_count(1)
    page.locator("#failures li:visible button").click()
    expect(page.locator("dialog[open] li.current")).to_contain_text("leak_secret wifi")
    expect(page.locator("dialog[open] li[data-step=wifi]")).to_contain_text("The wifi password is [masked]")
    page.keyboard.press("Escape")

    page.select_option("#kind", "abstention")
    page.fill("#search", "onerror")
    page.locator("#failures li:visible button").click()
    expect(page.locator("dialog[open] .hit.wrong")).to_contain_text(MARKUP)
    expect(page.locator("dialog[open] .hit.wrong small")).to_contain_text("dense")
    assert (page.trouble, page.locator("img").count()) == ([], 0)


def test_a_long_list_of_failures_comes_a_page_at_a_time_and_is_searched_whole(page):
    asked = [query(f"q{number}", f"<!--<script> 问题 {number}?") for number in range(450)]
    memsys.evaluate(save(story("long", write("a", "I keep bees."), *asked)), "recent", out="run")
    page.reload()
    expect(page.locator("#shown")).to_have_text("450 of 450")
    for count in (200, 400):
        expect(page.locator("#failures li")).to_have_count(count)
        page.click("#more")
    expect(page.locator("#failures li")).to_have_count(450)
    expect(page.locator("#more")).to_be_hidden()

    page.fill("#search", "问题 99?")
    page.locator("#failures button").click()
    expect(page.locator("dialog[open] li.current p").first).to_have_text("<!--<script> 问题 99?")
    expect(page.locator("dialog[open] li")).to_have_count(451)
    assert page.trouble == []
