"""Predicts through a TF Serving server, with the results of a local model."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import tenacity

from fundus_tf.description import Description
from fundus_tf.errors import FundusError, ImageError
from fundus_tf.images.photographs import Photograph, photograph_from_array
from fundus_tf.images.refusals import NEEDS_COLOUR, NOT_FUNDUS
from fundus_tf.inference.predictor import Examined, Prediction, Source, each_source
from fundus_tf.outputs.classes import Classes
from fundus_tf.outputs.masks import Masks
from fundus_tf.serving.payload import payload, png_bytes
from fundus_tf.serving.transports import Rejected, Rows, Unavailable, transport
from fundus_tf.threads import map_ahead

# Seconds to wait before the second try.
FIRST_PAUSE = 0.5
_REQUESTS_AT_ONCE = 2


class Client:
    """What `fundus_tf.connect` returns. It asks the server at once what kind of model this is.

    Attributes:
        description: What the model answers.
    """

    def __init__(
        self, url: str, model: str, batch_size: int, timeout: float, probability: bool
    ) -> None:
        if batch_size < 1 or not timeout > 0:
            raise FundusError("The batch size and the time-out must be above 0.")
        self.model, self.batch_size = model, batch_size
        self._transport = transport(url, model, timeout)
        self._signature = "with_probability" if probability else "serving_default"
        try:
            (row,) = self._ask([b""])  # No picture, so it costs the server nothing.
        except Rejected as error:
            raise FundusError(f"{model} is no model from `fundus-tf export`: {error}") from None
        if "priority" in row:
            raise FundusError(f"{model} is a whole screening. Ask it over REST or gRPC directly.")
        self.description = self._described_by(row)

    def _described_by(self, row: dict[str, Any]) -> Description:
        if "description" in row:
            return Description.from_dict(json.loads(row["description"]))
        # An export of format 1 has one output, and does not describe it.
        if "mask_png_bytes" in row:
            return Description({}, 0).of(Masks())
        if "classes" in row:
            return Description({}, 0, needs_colour=True).of(Classes("dr", tuple(row["classes"])))
        raise FundusError(f"{self.model} is no model from `fundus-tf export`.")

    def predict(self, inputs: Source | Iterable[Source]) -> list[Prediction]:
        """One result for each file or RGB array, in order. A folder stands for its pictures."""
        return list(self.stream(inputs))

    def stream(self, inputs: Source | Iterable[Source]) -> Iterator[Prediction]:
        return (result for result, _ in self.examine_all(each_source(inputs)))

    def examine_all(self, sources: Iterable[Path | np.ndarray]) -> Iterator[Examined]:
        remaining = iter(sources)
        batches = iter(lambda: list(islice(remaining, self.batch_size)), [])
        for examined in map_ahead(self._examine_batch, batches, _REQUESTS_AT_ONCE):
            yield from examined

    def _examine_batch(self, sources: Sequence[Path | np.ndarray]) -> list[Examined]:
        # Files are decoded here first, since one that fails on the server fails its neighbours.
        prepared = [_prepared(source) for source in sources]
        rows = iter(self._answers([each[0] for each in prepared if isinstance(each, tuple)]))
        examined: list[Examined] = []
        for source, each in zip(sources, prepared, strict=True):
            path = source if isinstance(source, Path) else None
            if isinstance(each, ImageError):
                examined.append((Prediction(path, each.status, str(each)), None))
            else:
                examined.append((self._prediction(path, next(rows)), each[1]))
        return examined

    def _answers(self, files: Sequence[bytes]) -> Rows:
        try:
            return self._ask(files) if files else []
        except Rejected as error:
            if len(files) == 1:
                return [{"status": "error", "detail": f"the server rejected it: {error}"}]
            return [row for file in files for row in self._answers([file])]

    def _ask(self, files: Sequence[bytes]) -> Rows:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Unavailable),
            stop=tenacity.stop_after_attempt(3),
            wait=tenacity.wait_exponential(FIRST_PAUSE, exp_base=4),
            reraise=True,
        )
        try:
            rows = retrying(self._transport, self._signature, files)
        except Rejected:
            raise
        except FundusError as error:
            raise FundusError(f"The server gave no answer for {self.model}: {error}") from None
        if len(rows) != len(files) or not all("status" in row for row in rows):
            raise FundusError(f"{self.model} is no model from `fundus-tf export`.")
        return rows

    def _prediction(self, path: Path | None, row: dict[str, Any]) -> Prediction:
        if (status := row["status"]) != "ok":
            # An export of 0.3.0 gives no `detail`. The file passed all checks before it was sent.
            cause = NEEDS_COLOUR if self.description.needs_colour else "the server cannot read it"
            detail = row.get("detail", NOT_FUNDUS if status == "not_fundus" else cause)
            return Prediction(path, status, detail)
        return Prediction(path, "ok", answers=self.description.from_served(row))


def _prepared(source: Path | np.ndarray) -> tuple[bytes, Photograph] | ImageError:
    """What to send and the pixels, or why there is nothing."""
    try:
        if isinstance(source, Path):
            return payload(source)
        photograph = photograph_from_array(source)
    except ImageError as error:
        return error
    return png_bytes(photograph.pixels), photograph
