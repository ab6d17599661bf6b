"""What a classifier can be asked for, and the fixed order of each question's classes."""

VESSELS = "vessels"
# A user's own labels answer whichever question a recipe asks.
ANY_TARGET = "class"
# These follow from a grade.
DERIVED = ("referral", "any_dr")
CLASSES = {
    "dr": ("0", "1", "2", "3", "4"),
    "referral": ("not_referable", "referable"),
    "any_dr": ("normal", "dr"),
    "quality": ("good", "poor"),
    "disease": ("normal", "dr", "glaucoma", "cataract", "amd"),
    "cataract_set": ("normal", "cataract", "glaucoma", "retina_disease"),
}
REFERABLE_GRADE = 2
# No data set labels this. The screening recipe learns it from drawn impostors.
IS_FUNDUS, FUNDUS_CLASSES = "fundus", ("fundus", "other")


def binary_labels(grade: int) -> dict[str, str]:
    """The two yes-or-no questions that a retinopathy grade answers."""
    return {
        "referral": CLASSES["referral"][grade >= REFERABLE_GRADE],
        "any_dr": CLASSES["any_dr"][grade > 0],
    }
