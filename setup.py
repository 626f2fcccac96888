"""Compile the Cython modules, the hot ones once for each instruction set.

Each copy of `package.module` is written to `package/_<isa>/`, where
`boostcore._runtime.isa` finds it at import.
"""

import copy
import os
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

IS_SANITIZED = bool(os.environ.get("BOOSTCORE_SANITIZE"))  # by .ci/sanitize
BUILD_DIR = Path("build/sanitize/cython" if IS_SANITIZED else "build/cython")
HEADER = "boostcore/_runtime/primitives.h"
MEMORYVIEWS = "boostcore._runtime.memoryviews"  # Cython's support code, compiled once for all
HOT_MODULES = [
    "boostcore._hist",
    "boostcore._kernels.data.binned_data",
    "boostcore._kernels.data.bin_mapper",
    "boostcore._kernels.tree.quantizer",
    "boostcore._kernels.objective.gradients",
    "boostcore._kernels.tree.leaves",
    "boostcore._kernels.predict.median",
    "boostcore._kernels.tree.oblivious_split",
    "boostcore._kernels.tree.partition",
    "boostcore._kernels.predict.traversal",
    "boostcore._kernels.objective.ranking",
    "boostcore._kernels.objective.leaf_quantiles",
    "boostcore._kernels.objective.row_sampling",
    "boostcore._kernels.tree.gain",
    "boostcore._kernels.shap.tree_shap",
    "boostcore._kernels.tree.split",
    "boostcore._kernels.data.tiles",
]
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": IS_SANITIZED,
    "wraparound": False,
    "initializedcheck": IS_SANITIZED,
    "cdivision": True,
    "auto_pickle": False,
}

PLATFORM = sysconfig.get_platform()
if PLATFORM.startswith("win"):
    FLAGS = ["/O2", "/fp:precise", "/std:c11", "/experimental:c11atomics"]
    ISA_FLAGS = {"avx2": ["/arch:AVX2"], "avx512": ["/arch:AVX512"]}
else:
    # Without fused multiply-adds every instruction set rounds the same; without traps and errno,
    # guarded loops vectorize.
    FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-trapping-math", "-fno-math-errno"]
    ISA_FLAGS = {
        "avx2": ["-march=x86-64-v3"],
        "avx512": ["-march=x86-64-v4", "-mprefer-vector-width=512"],
    }
if IS_SANITIZED or not PLATFORM.endswith(("x86_64", "amd64")):  # macOS's universal2 too
    ISA_FLAGS = {}
    FLAGS.append("-DBC_BASELINE_ONLY")
LINK_FLAGS = ["-fsanitize=address,undefined"] if IS_SANITIZED else []
if IS_SANITIZED:
    # Python's own flags define signed overflow, which would hide it.
    FLAGS += [*LINK_FLAGS, "-fno-sanitize-recover=all", "-fno-wrapv", "-O1", "-g1"]


def make_isa_extension(baseline: Extension, isa: str) -> Extension:
    package, _, module = baseline.name.rpartition(".")
    # A separate source directory gives each copy its own object file and MSVC import library.
    source = Path(baseline.sources[0])
    stub = source.parent / f"_{isa}" / source.name
    if not stub.exists():
        stub.parent.mkdir(exist_ok=True)
        stub.write_text(f'#include "../{source.name}"\n')
    variant = copy.copy(baseline)
    variant.name = f"{package}._{isa}.{module}"
    variant.sources = [stub.as_posix()]
    variant.depends = [*baseline.depends, *baseline.sources]
    variant.extra_compile_args = FLAGS + ISA_FLAGS[isa]
    return variant


class BuildIsaExtensions(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()

    def copy_extensions_to_source(self) -> None:
        for extension in self.extensions:
            Path(*extension.name.split(".")[:-1]).mkdir(exist_ok=True)
        super().copy_extensions_to_source()


options = {
    "include_dirs": ["."],
    "depends": [HEADER],
    "extra_compile_args": FLAGS,
    "extra_link_args": LINK_FLAGS,
}
baselines = cythonize(
    [
        Extension("*", ["boostcore/**/*.pyx"], **options),
        Extension(MEMORYVIEWS, [], **options),
    ],
    build_dir=str(BUILD_DIR),
    compiler_directives=DIRECTIVES,
    shared_utility_qualified_name=MEMORYVIEWS,
)
variants = [
    make_isa_extension(extension, isa)
    for extension in baselines
    if extension.name in HOT_MODULES
    for isa in ISA_FLAGS
]
setup(ext_modules=baselines + variants, cmdclass={"build_ext": BuildIsaExtensions})
