"""`index.html` in headless Chromium, opened from the disk."""

import shutil

import cv2
import pytest
from drawings import sample_photograph, save
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from fundus_tf.screening.findings import PRIORITIES, Findings
from fundus_tf.screening.folder import screen_into
from fundus_tf.screening.report import write_report

MARKUP = "<img src=x onerror=document.title=1>\"'&amp;"


@pytest.fixture(scope="module")
def browser():
    if not (driver := shutil.which("chromedriver")):
        pytest.skip("chromedriver is not installed")
    options = webdriver.ChromeOptions()
    flags = "headless no-sandbox disable-gpu disable-dev-shm-usage disable-background-networking"
    for flag in (*flags.split(), "disable-component-update", "window-size=1400,900"):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome
        assert not chrome.get_log("browser")


def column(browser, number, table="photographs"):
    cells = f"#{table} td:nth-child({number})"
    script = "return [...document.querySelectorAll(arguments[0])].map(cell => cell.textContent)"
    return browser.execute_script(script, cells)


def test_rows_open_their_pictures_and_names_stay_text(browser, screener, tmp_path):
    eye = sample_photograph()
    save(tmp_path / "in" / f"{MARKUP}<" / "script>#?.png", eye)
    save(tmp_path / "in/blurred.png", cv2.GaussianBlur(eye, (0, 0), 12))
    (tmp_path / "list.csv").write_text("image\tpatient\nblurred\t</script><b>Bo")
    screen_into(screener, [tmp_path / "in"], tmp_path / "out", tmp_path / "list.csv")
    browser.get((shutil.move(tmp_path / "out", tmp_path / "sent") / "index.html").as_uri())

    assert column(browser, 1) == ["Not assessed", "None found"]
    assert column(browser, 2) == ["in/blurred.png", f"in/{MARKUP}</script>#?.png"]
    assert column(browser, 2, "patients") == ["</script><b>Bo"]
    assert column(browser, 3) == ["", "0"]
    assert "new photograph or a person's look" in column(browser, 5)[0]
    assert column(browser, 5)[1] == "none of these four diseases found"
    text = browser.find_element(By.TAG_NAME, "body").text
    assert text.count("not diagnosis") == text.count("Macular oedema is not assessed") == 1
    assert "sensitivity of 95%" in text

    browser.find_elements(By.CSS_SELECTOR, "#photographs tbody tr")[1].click()
    widths = "return [...document.images].map(image => image.naturalWidth)"
    WebDriverWait(browser, 10).until(lambda _: browser.execute_script(widths) == [768] * 3)
    assert browser.title == "Screening report"


def test_five_thousand_rows_sort_filter_and_page(browser, screener, tmp_path):
    rows = [
        Findings(
            f"{n}.jpg", "ok", "", 1, n % 5, n / 5000, "amd", 1, PRIORITIES[n % 5], 1 - n / 5000
        )
        for n in range(5000)
    ]
    write_report(tmp_path, rows, [], screener.models, {})
    browser.get((tmp_path / "index.html").as_uri())
    assert column(browser, 2) == [f"{n}.jpg" for n in range(4999, 4500, -5)]
    browser.find_element(By.CLASS_NAME, "next").click()
    assert column(browser, 2)[0] == "4499.jpg"
    browser.find_element(By.XPATH, "//th[.='Vessel density']").click()
    assert column(browser, 2)[:3] == ["0.jpg", "1.jpg", "2.jpg"]
    browser.find_element(By.TAG_NAME, "input").send_keys("123")
    Select(browser.find_element(By.TAG_NAME, "select")).select_by_visible_text("Urgent")
    assert column(browser, 2) == ["1234.jpg", "1239.jpg"]
