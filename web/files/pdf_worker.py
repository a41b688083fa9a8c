"""A program that reads the PDF on its standard input. It prints a page as a picture or, given none, every size."""

import json
import resource
import sys
from contextlib import suppress

import pypdfium2

MOST_PAGES = 10_000
WIDTH, MOST_HEIGHT = 1400, 4000
LIMITS = {resource.RLIMIT_AS: 2 * 1024**3, resource.RLIMIT_CPU: 30, resource.RLIMIT_CORE: 0}


def main() -> None:
    for kind, limit in LIMITS.items():
        with suppress(ValueError, OSError):  # It is lower already, or the system has no such limit.
            resource.setrlimit(kind, (limit, limit))
    document = pypdfium2.PdfDocument(sys.stdin.buffer)
    if len(sys.argv) == 1:
        sizes = (document.get_page_size(index) for index in range(min(len(document), MOST_PAGES)))
        print(json.dumps([[round(side * _scale(*size)) for side in size] for size in sizes]))
    else:
        document.init_forms()
        page = document[int(sys.argv[1]) - 1]
        page.render(scale=_scale(*page.get_size())).to_pil().save(sys.stdout.buffer, "WEBP", quality=85, method=1)


def _scale(width: float, height: float) -> float:
    return min(WIDTH / width, MOST_HEIGHT / height)


if __name__ == "__main__":
    main()
