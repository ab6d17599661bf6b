"""What a screening folder remembers between calls, beyond what its tables show."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from fundus_tf.description import FORMAT_VERSION, check_format
from fundus_tf.errors import FundusError
from fundus_tf.files import write_json
from fundus_tf.screening.patients import Listed

LEDGER = ".screening.json"


@dataclass
class Ledger:
    """
    Attributes:
        names: What the report calls each finished row, by its `Fingerprint.photograph`.
        listed: The rows of all patient tables so far.
    """

    names: dict[str, str] = field(default_factory=dict)
    listed: list[Listed] = field(default_factory=list)

    @classmethod
    def read(cls, out: Path) -> Self:
        try:
            stored = json.loads((out / LEDGER).read_bytes())
            check_format(stored, str(out))
            return cls(dict(stored["names"]), [Listed(**entry) for entry in stored["listed"]])
        except (KeyError, TypeError, ValueError):
            raise FundusError(f"{out / LEDGER} is damaged. Choose another --out.") from None

    def write(self, out: Path) -> None:
        write_json(out / LEDGER, {"format_version": FORMAT_VERSION, **asdict(self)})
