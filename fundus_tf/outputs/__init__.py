"""The kinds of answer that a model can give. Each owns all that is particular to it."""
