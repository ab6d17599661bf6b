"""One photograph's screening as a graph. The command, Python and the SavedModel all run it."""

from collections.abc import Callable
from functools import cache, partial
from typing import TypeAlias

import tensorflow as tf

from fundus_tf.datasets.targets import IS_FUNDUS, VESSELS
from fundus_tf.images import framing
from fundus_tf.images.refusals import NOT_FUNDUS
from fundus_tf.measures import picture
from fundus_tf.measures.catalogue import measured
from fundus_tf.measures.eye import SIZE, Eye
from fundus_tf.measures.model_maps import Map, model_maps
from fundus_tf.measures.vessels import FIELD_DIAMETER
from fundus_tf.outputs.mask_labels import VESSEL
from fundus_tf.screening.findings import MEASURES, PRIORITIES
from fundus_tf.screening.models import ANATOMY, ClassOutput, ScreeningModels

Row = dict[str, tf.Tensor]
Text: TypeAlias = str | tf.Tensor
Place = tuple[tf.Tensor, tf.Tensor, tf.Tensor]
_NONE_FOUND, _MILD, _NOT_ASSESSED, _REFER, _URGENT = range(len(PRIORITIES))
_WHOLE_NUMBERS = ("dr_grade", "branch_points")
HEAT_SIZE = 96
_RETAKE = "it needs a new photograph or a person's look"
_UNREADABLE = f"{_RETAKE}, since a dense cataract looks like a bad photograph"
_GREY = f"it is greyscale, and the models need colour: {_RETAKE}"


def blank_row(status: Text, detail: Text) -> Row:
    """A number that has no value is -1, since JSON has no NaN and 0 would read as healthy."""
    numbers = ("p_good", "dr_grade", "p_referable", "p_any_disease", *MEASURES)
    texts = {"status": status, "detail": detail, "disease": ""}
    texts["priority"] = PRIORITIES[_NOT_ASSESSED]
    cells = texts | {name: -1 if name in _WHOLE_NUMBERS else -1.0 for name in numbers}
    return {name: tf.convert_to_tensor(value) for name, value in cells.items()}


def _measures(eye: Eye) -> Row:
    found = measured(eye, MEASURES.values())
    values = {name: found[column] for name, column in MEASURES.items()}
    values |= {name: values[name] * eye.pixel for name in ("crae", "crve", "disc_diameter")}
    values["mean_calibre"] *= 100 / FIELD_DIAMETER
    values = {name: tf.where(tf.math.is_nan(value), -1.0, value) for name, value in values.items()}
    return {
        name: tf.cast(x, tf.int32) if name in _WHOLE_NUMBERS else x for name, x in values.items()
    }


class Examination:
    """A row of `Findings`' columns. Subclasses add what else their interface returns."""

    draws_heat = False

    def __init__(self, models: ScreeningModels) -> None:
        self.models, self.frame_size = models, models.frame_size

    def refusal(self, status: Text, detail: Text = "") -> Row:
        return blank_row(status, detail)

    def of_fundus(
        self, frame_of: Callable[[int], tf.Tensor], outputs: dict[str, ClassOutput]
    ) -> Row:
        """Further outputs for anything with a field of view."""
        return {}

    def of_anatomy(self, eye: Eye, maps: dict[str, Map], place: Place) -> Row:
        """Further outputs for an `ok` photograph."""
        return {}

    def of_pixels(self, pixels: tf.Tensor, shape: tf.Tensor) -> Row:
        status, detail, box, visible = framing.locate(pixels, shape)
        judge = partial(self._of_field, pixels, (shape, box, visible))
        return tf.cond(status == "ok", judge, partial(self.refusal, status, detail))

    def _of_field(self, pixels: tf.Tensor, place: Place) -> Row:
        frame_of = cache(partial(framing.crop, pixels, *place))
        roles = (IS_FUNDUS, "quality", "dr", "disease")
        outputs = self.models.classify(roles, frame_of, self.draws_heat)
        p_fundus, p_good = (outputs[role].probabilities[0] for role in roles[:2])
        is_grey = framing.is_grey(frame_of(self.models.description("dr").frame_size))
        lacks_colour = is_grey & any(self.models.description(r).needs_colour for r in roles)
        # The network knows only colour photographs, so to it a red-free one is no fundus.
        is_other = (p_fundus < 0.5) & ~is_grey
        shown = self.of_fundus(frame_of, outputs)
        judged = shown | {"p_good": tf.where(lacks_colour, -1.0, p_good)}

        def read() -> Row:
            maps, fovea = self._maps(frame_of)
            shares = {name: each.shares for name, each in maps.items()}
            eye = Eye.of(shares, frame_of(SIZE), fovea, place[1])
            row = self.refusal("ok") | judged | _measures(eye) | self.of_anatomy(eye, maps, place)
            return row | self._verdict(outputs)

        def refuse() -> Row:
            detail = tf.where(lacks_colour, _GREY, _UNREADABLE)
            retake = lambda: self.refusal("ungradable", detail) | judged  # noqa: E731
            return tf.cond(is_other, partial(self.refusal, "not_fundus", NOT_FUNDUS), retake)

        return tf.cond((p_good >= 0.5) & ~is_other & ~lacks_colour, read, refuse)

    def _maps(self, frame_of: Callable[[int], tf.Tensor]) -> tuple[dict[str, Map], tf.Tensor]:
        anatomy, own = (self.models.predictors.get(role) for role in (ANATOMY, VESSELS))
        assert anatomy
        maps, fovea = model_maps(anatomy, frame_of(anatomy.description.frame_size))
        if own:
            (maps[VESSEL],) = model_maps(own, frame_of(own.description.frame_size))[0].values()
        return maps, fovea

    def levels(self, outputs: dict[str, ClassOutput]) -> tuple[tf.Tensor, tf.Tensor]:
        """How urgent the grade is, and how urgent the disease: places in `PRIORITIES`."""
        grades, diseases = outputs["dr"].probabilities, outputs["disease"].probabilities
        by_label = tf.gather([_NONE_FOUND, _MILD, _REFER, _URGENT, _URGENT], tf.argmax(grades))
        by_chance = tf.where(self.models.output("dr").referral(grades)[1], _REFER, 0)
        # Retinopathy of any grade is the disease `dr`. Whether it is referable is for the grader.
        _, *ill = self.models.output("disease").classes
        by_disease = [_NONE_FOUND, *(_MILD if name.lower() == "dr" else _REFER for name in ill)]
        return tf.maximum(by_label, by_chance), tf.gather(by_disease, tf.argmax(diseases))

    def _verdict(self, outputs: dict[str, ClassOutput]) -> Row:
        grades, diseases = outputs["dr"].probabilities, outputs["disease"].probabilities
        return {
            "dr_grade": tf.argmax(grades, output_type=tf.int32),
            "p_referable": self.models.output("dr").referral(grades)[0],
            "disease": tf.gather(self.models.output("disease").classes, tf.argmax(diseases)),
            "p_any_disease": tf.reduce_sum(diseases[1:]),
            "priority": tf.gather(PRIORITIES, tf.maximum(*self.levels(outputs))),
        }


class IllustratedExamination(Examination):
    """Adds what the report's pictures are drawn from: `view`, `heat` and `layers`."""

    draws_heat = True

    def refusal(self, status: Text, detail: Text = "") -> Row:
        blanks = {"heat": tf.zeros([HEAT_SIZE] * 2), "layers": picture.blank_layers()}
        blanks["view"] = tf.zeros([SIZE, SIZE, 3], tf.uint8)
        return blank_row(status, detail) | blanks

    def of_fundus(
        self, frame_of: Callable[[int], tf.Tensor], outputs: dict[str, ClassOutput]
    ) -> Row:
        by_grade, by_disease = self.levels(outputs)
        heats = [self._heat(outputs[role]) for role in ("dr", "disease")]
        return {"view": frame_of(SIZE), "heat": tf.where(by_grade >= by_disease, *heats)}

    def of_anatomy(self, eye: Eye, maps: dict[str, Map], place: Place) -> Row:
        return {"layers": picture.layers_of(eye)}

    def _heat(self, output: ClassOutput) -> tf.Tensor:
        """For the likeliest finding. It peaks at the chance of any, so a healthy eye's is faint."""
        if output.heat is None:  # A blank map would read as healthy.
            return tf.fill([HEAT_SIZE, HEAT_SIZE], float("nan"))
        count = output.probabilities.shape[0]
        heat = output.heat(tf.one_hot(tf.argmax(output.probabilities[1:]) + 1, count) - 1 / count)
        heat = tf.image.resize(heat[..., None], [HEAT_SIZE, HEAT_SIZE], "bicubic")[..., 0]
        return tf.math.divide_no_nan(heat, tf.reduce_max(heat)) * (1 - output.probabilities[0])
