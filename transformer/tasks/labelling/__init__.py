"""Classifying, tagging and extracting answers with a pretrained encoder. See docs/tasks.md.

`readers/` turn files into examples. A *scheme* (`schemes/`) cuts an example into *windows* that the
model can read, and has the loss and the prediction of its task. `preparation.py` stores windows in
a data set, `task.py` trains on them, and `labeller.py` runs the trained model. Lower layers reach
all this by name, through the registry.
"""
