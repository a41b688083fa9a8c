"""Skills on disk."""

import io
import zipfile


def skill_text(name, front="", body="Do it.", description="A skill"):
    return "\n".join(filter(None, ["---", f"name: {name}", f"description: {description}", front, "---", f"{body}\n"]))


def put_skill(root, name, front="", body="Do it.", description="A skill"):
    """Returns its SKILL.md."""
    (root / name).mkdir(parents=True, exist_ok=True)
    file = root / name / "SKILL.md"
    file.write_text(skill_text(file.parent.name, front, body, description))
    return file


def zip_of(entries, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return buffer.getvalue()
