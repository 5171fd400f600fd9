"""Pooled effects and trees: the learners that stand beside the default kernel, each with honest errors."""
