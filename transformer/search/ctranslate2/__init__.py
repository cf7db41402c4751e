"""The engine that runs an export. It does not import torch.

CTranslate2 has its own search loop, which takes neither rules nor constraints. So `engine` lets it
search freely, `text_check` and the constraints judge the results, and `mending` puts bad ones
right by searching on from prefixes. `runtime` is all that calls the library.
"""
