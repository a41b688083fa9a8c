import re

LIBRARIES_OF_FEATURES = {
    *("PIL", "alembic", "anthropic", "apprise", "cronsim", "cryptography", "html_to_markdown", "httpx", "httpx2"),
    *("jsonschema", "jwt", "litellm", "markdown_it", "mcp", "mcp_types", "nats", "openai", "playwright", "psycopg"),
    *("prometheus_client", "pydantic_monty", "pygments", "pypdfium2", "regex", "rich", "steel", "tree_sitter", "yaml"),
    "jinja2",
}


def test_an_idle_server_has_imported_no_feature_s_library(app):
    app.stop()  # A home's first start creates its database, which takes more.
    app.env["PYTHONVERBOSE"] = "1"
    imported = set(re.findall(r"^import '(.+)'", app.start().log.read_text(), re.MULTILINE))
    assert not imported & LIBRARIES_OF_FEATURES
