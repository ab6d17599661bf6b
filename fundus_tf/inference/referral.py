"""A grader's decision in a graph, for the SavedModels and for screening."""

import tensorflow as tf

from fundus_tf.datasets.targets import REFERABLE_GRADE
from fundus_tf.description import Description


def referral(grades: tf.Tensor, description: Description) -> tuple[tf.Tensor, tf.Tensor]:
    """The probability of a referable grade, and `Description.refers`."""
    p_referable = tf.reduce_sum(grades[REFERABLE_GRADE:])
    is_likely = p_referable >= description.applied_threshold
    return p_referable, is_likely | (tf.argmax(grades) >= REFERABLE_GRADE)
