"""Someone at a report in a real browser."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.colors import to_hex
from selenium import webdriver
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select
from support import wait_until

POINTS = "#disk .scatterlayer .trace:last-child .point"


@dataclass
class Reader:
    driver: webdriver.Remote
    downloads: Path

    def open(self, page, width=None):
        """A narrow page is put in a frame, as no window of Firefox is as narrow as a phone."""
        if width:
            frame = page.with_name(f"{page.stem}-{width}-{self.driver.name}.html")
            frame.write_text(f'<iframe src="{page.name}" width="{width}" height="900"></iframe>')
        self.driver.get((frame if width else page).as_uri())
        if width:
            self.driver.switch_to.frame(0)
        self.settle()
        self.run("window.errors = []; onerror = onunhandledrejection = e => errors.push(`${e}`)")

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def settle(self):
        wait_until(lambda: self.one("#disk").get_attribute("aria-busy") == "false", 30)

    def one(self, selector):
        return self.driver.find_element("css selector", selector)

    def each(self, selector, expression="e.textContent.trim()"):
        script = f"return [...document.querySelectorAll(arguments[0])].map(e => {expression})"
        return self.run(script, selector)

    def rows(self, table):
        return self.each(f"{table} tr:has(td)", "[...e.cells].map(c => c.textContent.trim())")

    def boxes(self, selector):
        """Left, top, right and bottom."""
        sides = "['left', 'top', 'right', 'bottom'].map(side => e.getBoundingClientRect()[side])"
        return np.array(self.each(selector, sides))

    def click(self, selector):
        self.one(selector).click()
        self.settle()

    def follow(self, selector, number=0):
        """A link, wherever it is folded or scrolled away."""
        self.run("document.querySelectorAll(arguments[0])[arguments[1]].click()", selector, number)
        self.settle()

    def back(self):
        self.driver.execute_async_script(
            "addEventListener('popstate', () => setTimeout(arguments[0]), {once: true});"
            "history.back()"
        )
        self.settle()

    def press(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()
        self.settle()

    def find(self, text):
        self.one("#search").clear()
        self.one("#search").send_keys(text, Keys.ENTER)
        self.settle()

    def colour_by(self, title):
        Select(self.one("#colouring")).select_by_index(self.each("#colouring option").index(title))
        self.settle()

    def point_at(self, element):
        self.run("arguments[0].scrollIntoView({block: 'center'})", element)
        return webdriver.ActionChains(self.driver).move_to_element(element)

    def save(self, name, form):
        path = self.downloads / f"{name}.{form}"
        path.unlink(missing_ok=True)
        self.click(f"[data-save='{name}'][data-form='{form}']")
        wait_until(lambda: path.exists() and path.stat().st_size, 30)
        return path

    def csv(self, name):
        path = self.downloads / f"{name}.csv"
        path.unlink(missing_ok=True)
        self.follow(f"[data-csv='{name}']")
        wait_until(lambda: path.exists() and path.stat().st_size, 30)
        return pd.read_csv(path, encoding="utf-8-sig")

    @property
    def selected(self):
        return self.one("#selected .id").text

    @property
    def facts(self):
        return dict(zip(self.each("#details dt"), self.each("#details dd"), strict=True))

    @property
    def cells(self):
        """The drawn cells in the order of drawing, by the coordinates of the disk on the screen."""
        # Not by the rim's box on the screen, which Firefox pads for the stroke.
        [rim] = self.each("#disk .shapelayer path", "[e.getBBox()].map(b => [b.x, b.width])[0]")
        offsets = "[e.getCTM().e, e.getCTM().f]"
        places = (2 * (np.array(self.each(POINTS, offsets)) - rim[0]) / rim[1] - 1) * [1, -1]
        colours = [_as_hex(fill) for fill in self.each(POINTS, "e.style.fill")]
        return pd.DataFrame(places, columns=["x", "y"]).assign(colour=colours)

    @property
    def legend(self):
        fills = self.each("#legend .swatch", "e.style.backgroundColor")
        return dict(zip(self.each("#legend button"), map(_as_hex, fills), strict=True))


def _as_hex(rgb):
    return to_hex(np.array(rgb[4:-1].split(","), float) / 255)
