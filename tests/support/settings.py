"""Ways to set up models, and to find their controls in a browser's page."""

from tests.support.pages import button


def without_models(app):
    """Call before the server starts."""
    (app.home / "models.json").unlink()
    del app.env["MOORAGE_MODEL"]
    return app


def field(page, label):
    return page.get_by_label(label, exact=True)


def item(page, name):
    """A provider's or a model's row."""
    return page.get_by_role("group", name=name, exact=True)


def manage(page, provider, action):
    button(page, f"More for {provider}").click()
    button(page, action).click()
