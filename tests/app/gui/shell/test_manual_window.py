from PySide6.QtCore import Qt
from PySide6.QtTest import QTest


def click_link(browser, text):
    assert browser.find(text)
    cursor = browser.textCursor()
    cursor.setPosition(cursor.selectionStart() + 2)
    position = browser.cursorRect(cursor).center()
    QTest.mouseClick(browser.viewport(), Qt.MouseButton.LeftButton, pos=position)


def test_manual_opens_follows_links_to_headings_and_goes_back(driver):
    driver.click_button("Manual")
    window = driver.window.manual_window
    browser = window.browser
    assert browser.toPlainText().startswith("A first survey")
    first_rect, second_rect = (
        window.page_list.visualItemRect(window.page_list.item(row)) for row in (0, 1)
    )
    assert second_rect.top() - first_rect.top() >= window.page_list.sizeHintForRow(0)
    driver.click_row(window.page_list, 1)
    click_link(browser, "COCO, VOC or YOLO boxes")
    assert window.page_list.currentItem().text() == "Formats"
    top_cursor = browser.cursorForPosition(browser.viewport().rect().topLeft())
    assert "Importing boxes" in (top_cursor.block().text(), top_cursor.block().next().text())
    QTest.keyClick(browser, Qt.Key.Key_Left, Qt.KeyboardModifier.AltModifier)
    assert browser.toPlainText().startswith("Choosing good examples")
    driver.window.close()
    assert not window.isVisible()


def test_search_lists_matching_pages_and_steps_through_them(driver):
    driver.press_keys("F1")
    window = driver.window.manual_window
    QTest.keyClicks(window.search_edit, "trap nights")
    page_list = window.page_list
    rows = {row for row in range(page_list.count()) if not page_list.isRowHidden(row)}
    assert 1 < len(rows) < page_list.count()
    visited_rows = set()
    for _ in range(40):
        assert window.browser.textCursor().selectedText().lower() == "trap nights"
        visited_rows.add(page_list.currentRow())
        QTest.keyClick(window.search_edit, Qt.Key.Key_Return)
    assert visited_rows == rows
    QTest.keyClicks(window.search_edit, "zzz")
    assert window.search_label.text() == "No page has that."
