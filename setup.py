import os
import re
from pathlib import Path

from setuptools import find_packages, setup

EXTRAS = {
    "plot": ["matplotlib>=3.7"],
    "serve": [
        "starlette>=1.0,<2",
        "uvicorn>=0.30",
        "python-multipart>=0.0.18",
        "py3langid>=0.4,<1",
    ],
    "tensorboard": ["tensorboard>=2.14"],
    "ctranslate2": ["ctranslate2>=4.9.5,<5"],  # its import leaves torch alone
    "faiss": ["faiss-cpu>=1.9"],
    "parquet": ["pyarrow>=15"],
    "transformers": [
        "transformers>=5.27,<6",
        "peft>=0.22,<1",
        "torchmetrics>=1.9,<2",
        "seqscore>=0.9,<1",
    ],
}
# An extra can only add a requirement. An installation that runs exports alone needs no torch.
TORCH = [] if os.environ.get("H5NMT_WITHOUT_TORCH") == "1" else ["torch>=2.11,<3"]
CHECKS = ["pytest", "pytest-xdist", "hypothesis", "ruff", "mypy", "import-linter"]
# For the GPU's kernels, which the tests interpret and compile. torch for a GPU brings its own.
CHECKS.append("triton>=3.6; sys_platform == 'linux'")
CLIENTS = ["icu4py", "polib", "libretranslatepy", "selenium>=4.20"]
STUBS = ["types-PyYAML", "types-regex", "types-tqdm"]

setup(
    name="h5nmt",
    version=re.findall(r'__version__ = "(.+)"', Path("transformer/__init__.py").read_text())[0],
    description="A sequence-to-sequence trainer on length-bucketed HDF5 batches",
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.11",
    # Top-level packages named `tools` and `cnfg` would collide with other projects.
    packages=[*find_packages(include=["transformer*"]), "transformer.tools", "transformer.cnfg"],
    package_dir={
        "transformer": "transformer",
        "transformer.tools": "tools",
        "transformer.cnfg": "cnfg",
    },
    package_data={"transformer": ["py.typed"], "": ["*.yaml", "*.html"]},
    install_requires=[
        *TORCH,
        "h5py>=3.11",
        "numpy>=1.26",
        "threadpoolctl>=3.5",
        "tqdm>=4.66",
        "sacrebleu>=2.4,<3",
        "sentencepiece>=0.2",
        "pydantic>=2.7,<3",
        "PyYAML>=6",
        "xopen>=2.1,<3",
        "charset-normalizer>=3.4,<4",
        "Babel>=2.14",
        "regex>=2024.4",
        "sentencex>=1.0,<2",
        "rapidfuzz>=3.9,<5",
        "turbohtml>=1.16,<2",
    ],
    extras_require={
        **EXTRAS,
        "dev": [*CHECKS, *CLIENTS, *STUBS, *(need for extra in EXTRAS.values() for need in extra)],
    },
    entry_points={"console_scripts": ["h5nmt = transformer.tools.main:run"]},
)
