"""Accessibility, as axe judges it."""

from axe_playwright_python.base import AXE_SCRIPT

# A theme changes nothing but colours, and these are the rules that look at them.
OF_COLOURS = ["color-contrast", "link-in-text-block"]
SERIOUS = """async ([scope, options]) => {
  const found = await axe.run(scope ?? document, { resultTypes: ["violations"], selectors: false, ...options });
  return found.violations.filter((rule) => ["serious", "critical"].includes(rule.impact))
    .flatMap((rule) => rule.nodes.map((node) => `${rule.id}: ${node.html.slice(0, 200)}`));
}"""


def serious_faults(page, **scope):
    """In the dark theme and in the light one. `include` and `exclude` are lists of selectors."""
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE_SCRIPT)
    faults = []
    for theme, options in (("dark", {"runOnly": OF_COLOURS}), ("light", {})):
        page.emulate_media(color_scheme=theme, reduced_motion="reduce")  # Or colours are read while they change.
        faults += [f"{theme} {fault}" for fault in page.evaluate(SERIOUS, [scope or None, options])]
    return faults
