"""Chromium, offline, on reports that are opened as files."""

import contextlib
import shutil

from harness.system import need

# The contrast of each text with what lies behind it, by the formula of WCAG 2.
LOW_CONTRAST = """() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const brightness = (colours) => {
    for (const colour of colours) { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((part) => part / 255)
      .map((part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const low = [];
  for (const node of document.querySelectorAll("main *")) {
    if (![...node.childNodes].some((child) => child.nodeType === 3 && child.data.trim())) continue;
    const behind = [];
    for (let at = node; at; at = at.parentElement) {
      behind.unshift(getComputedStyle(at).backgroundColor);
    }
    const ink = getComputedStyle(node)[node instanceof SVGElement ? "fill" : "color"];
    const pair = [brightness(behind), brightness([...behind, ink])];
    if (Math.max(...pair) / Math.min(...pair) < 4.5) low.push(node.outerHTML.slice(0, 80));
  }
  return low;
}"""


@contextlib.contextmanager
def chromium():
    need("chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser
        browser.close()


@contextlib.contextmanager
def fresh_page(browser):
    """It has stored nothing yet, and the test fails if the page logs anything."""
    with browser.new_context(offline=True, viewport={"width": 1200, "height": 800}) as context:
        context.set_default_timeout(10_000)
        page, problems = context.new_page(), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        yield page
    assert problems == []


def listed(page):
    """The ids in the list, once any search has ended."""
    page.wait_for_selector("#list[aria-busy=false]", state="attached")
    return page.locator("#list .id").all_inner_texts()


def follow(page, selector):
    """Clicks a link, and waits until the page has seen the new address."""
    page.evaluate("seen = new Promise((done) => addEventListener('hashchange', done)); 0")
    page.locator(selector).first.click()
    page.evaluate("seen.then(() => 0)")


def is_on_screen(page, selector):
    box = page.locator(selector).first.bounding_box()
    return box["y"] + 1 >= 0 and box["y"] + box["height"] <= page.viewport_size["height"]
