"""`python -m transformer` is the `h5nmt` command, in the form that torchrun starts."""

from importlib import import_module

# The folder `tools/` is installed as `transformer.tools`, which type checkers cannot see.
import_module("transformer.tools.main").run()
