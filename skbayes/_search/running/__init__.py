"""Running planned fits, or the evaluations of ``minimize``, on workers."""
