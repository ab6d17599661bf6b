"""Why a picture that was decoded gets no answer, in the words of every interface."""

NOT_FUNDUS = "no fundus found in this picture"
SEVERAL_EYES = "this picture holds several fields of view. Save each eye as a file of its own"
NEEDS_COLOUR = "this photograph is greyscale, and the model needs colour"
