"""What a classifier can be asked for, and the fixed order of each question's classes."""

VESSELS = "vessels"
# A user's own labels answer whichever question a recipe asks.
ANY_TARGET = "class"
CLASSES = {
    "dr": ("0", "1", "2", "3", "4"),
    "referral": ("not_referable", "referable"),
    "any_dr": ("normal", "dr"),
    "quality": ("good", "poor"),
    "disease": ("normal", "dr", "glaucoma", "cataract", "amd"),
    "cataract_set": ("normal", "cataract", "glaucoma", "retina_disease"),
}
REFERABLE_GRADE = 2
# The questions of yes or no that follow from a grade.
LOWEST_POSITIVE_GRADE = {"referral": REFERABLE_GRADE, "any_dr": 1}
# No data set labels this. The screening recipe learns it from drawn pictures.
IS_FUNDUS, FUNDUS_CLASSES = "fundus", ("fundus", "other")


def binary_labels(grade: int) -> dict[str, str]:
    return {name: CLASSES[name][grade >= low] for name, low in LOWEST_POSITIVE_GRADE.items()}
