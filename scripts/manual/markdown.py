"""Writing Markdown for the generated pages."""

import html
import re


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |".replace("\n", " ") for line in lines)


def prose(text):
    """Keep a text's `*`, `<name>` and `|` from being read as markup, except within backticks."""
    parts = re.split(r"(`[^`]+`)", text or "")
    parts[::2] = [re.sub(r"[\\*_|\[]", r"\\\g<0>", html.escape(it, False)) for it in parts[::2]]
    return "".join(parts)
