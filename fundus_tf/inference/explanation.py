"""Where a classifier looked, mapped back to the photograph and drawn on it."""

from dataclasses import dataclass

import cv2
import numpy as np

from fundus_tf.images.field import FieldOfView
from fundus_tf.outputs.mask_answers import at_overlay_size

_BOX_COLOUR = (0, 255, 200)
_TILE, _TILES_ACROSS = 112, 8


@dataclass(frozen=True)
class Explanation:
    """
    Attributes:
        outputs: `heat`, and those of the network's `boxes`, `saliency` and `early_*` that it has,
            all in the frame's geometry.
    """

    outputs: dict[str, np.ndarray]
    field: FieldOfView

    def heat_map(self) -> np.ndarray:
        """Grad-CAM for the label, from 0 to 1, at the photograph's size."""
        return self._unframed("heat", self.field)

    def boxes(self) -> list[tuple[int, int, int, int]]:
        """FGMAS's regions, best first, as left, top, right and bottom in the photograph."""
        return self._boxes(self.field)

    def pictures(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        """RGB pictures by kind, given the photograph's `pixels` at any size."""
        pixels = at_overlay_size(pixels)
        field = self.field.resized((pixels.shape[0], pixels.shape[1]))
        pictures = {"heatmap": self._heat_over(pixels, field)}
        if "saliency" in self.outputs:
            pictures["saliency"] = _coloured(self._unframed("saliency", field))
        if early := [maps for name, maps in sorted(self.outputs.items()) if "early" in name]:
            pictures["features"] = np.vstack([_contact_sheet(maps) for maps in early])
        return pictures

    def _unframed(self, name: str, field: FieldOfView) -> np.ndarray:
        """Scaled by its peak inside the field of view, since the surround is not shown."""
        values = field.unframe(np.squeeze(self.outputs[name])).clip(0) * field.mask()
        return values / (values.max() or 1)

    def _boxes(self, field: FieldOfView) -> list[tuple[int, int, int, int]]:
        corner, far = np.reshape(field.box, (2, 2))
        corners = self.outputs.get("boxes", np.zeros(0)).reshape(-1, 2, 2) * (far - corner) + corner
        inside = np.rint(corners.clip(0, field.shape)).astype(int)
        return [tuple(box) for box in inside[..., ::-1].reshape(-1, 4).tolist()]

    def _heat_over(self, pixels: np.ndarray, field: FieldOfView) -> np.ndarray:
        picture = draw_heat(pixels, self._unframed("heat", field))
        line = max(round(len(pixels) / 300), 1)
        for rank, (left, top, right, bottom) in enumerate(self._boxes(field), 1):
            cv2.rectangle(picture, (left, top), (right - 1, bottom - 1), _BOX_COLOUR, line)
            place = (left + 9 * line * rank - 6 * line, top + 12 * line)
            cv2.putText(picture, str(rank), place, 0, line / 2.5, _BOX_COLOUR, line, cv2.LINE_AA)
        return picture


def draw_heat(pixels: np.ndarray, heat: np.ndarray) -> np.ndarray:
    # Never opaque, so that what lies under a hot spot can still be seen.
    return cv2.blendLinear(_coloured(heat), pixels, 0.55 * heat, 1 - 0.55 * heat)


def _coloured(values: np.ndarray) -> np.ndarray:
    """Viridis, whose greens and yellows stand out on a red retina."""
    levels = cv2.convertScaleAbs(values, alpha=255)
    return cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS), cv2.COLOR_BGR2RGB)


def _contact_sheet(maps: np.ndarray) -> np.ndarray:
    """Two rows of the channels that vary most, each stretched to full contrast."""
    order = np.resize(np.argsort(-maps.std(axis=(0, 1))), 2 * _TILES_ACROSS)
    tiles = [cv2.resize(maps[..., c], (_TILE, _TILE), interpolation=cv2.INTER_AREA) for c in order]
    tiles = [(tile - tile.min()) / (np.ptp(tile) + 1e-9) for tile in tiles]
    return _coloured(np.block([tiles[:_TILES_ACROSS], tiles[_TILES_ACROSS:]]))
