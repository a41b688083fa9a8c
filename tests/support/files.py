"""Small files of the kinds that the panel previews, and ways to find the panel's parts."""

import wave

from PIL import Image, ImageDraw

from tests.support.pages import button, visit


def write_picture(path, size=(320, 200), colour="seagreen"):
    Image.new("RGB", size, colour).save(path)


def write_pdf(path, colours=("red", "blue")):
    """A page of 600 by 800 points for each colour, with a square of it in the middle."""
    pages = [Image.new("RGB", (600, 800), "white") for _ in colours]
    for page, colour in zip(pages, colours, strict=True):
        ImageDraw.Draw(page).rectangle((200, 300, 400, 500), colour)
    pages[0].save(path, save_all=True, append_images=pages[1:])


def write_sound(path, seconds):
    with wave.open(str(path), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16_000 * seconds))


def panel(page):
    return page.get_by_role("complementary", name="Panel")


def body(page):
    return page.locator("#files-body")


def entry(page, name):
    return body(page).locator(".menu-item").filter(has=page.get_by_text(name, exact=True))


def names(page):
    return body(page).locator(".menu-item .truncate")


def browse(page, session, *path):
    """Opens the session's panel, and clicks its way to an entry."""
    button(visit(page, f"/s/{session.id}"), "Show the files").click()
    for name in path:
        entry(page, name).click()
    return body(page)
