"""What the names of folders say of the photographs in them."""

import re
from collections.abc import Sequence

SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "imagestr", "labelstr"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "imagests", "labelsts"), "test"),
}
IMAGE_FOLDER = r"(?:image|img|photo|photograph)s?"
EYE_FOLDER = r"(?:left|right|od|os)(?:[ _-]?eyes?)?"


def split_named(*names: str) -> str | None:
    """The split that the last such name stands for, as `test` and `Test Set` do."""
    words = (re.sub(r"[\W_]*(set|data|images)?$", "", name.casefold()) for name in reversed(names))
    return next((SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS), None)


def telling(folders: Sequence[str]) -> list[str]:
    """Those that say more than a split, an eye, or that they hold images."""
    plain = f"{IMAGE_FOLDER}|{EYE_FOLDER}"
    return [name for name in folders if not (split_named(name) or re.fullmatch(plain, name, re.I))]
