"""What the server of `tests.forking` imports, once, for all of its children."""

import gc
from importlib import import_module

gc.disable()  # importing makes many objects and little garbage
for name in (
    "sacrebleu",
    "torch._dynamo",  # DistributedDataParallel imports it
    "tests.forking",
    "tests.helpers",
    "transformer.tasks.generation",
    "transformer.tools.main",
    "transformer.training.launch",
):
    import_module(name)
gc.freeze()
gc.enable()
