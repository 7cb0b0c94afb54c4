"""Each stage's fingerprint covers the code that it uses, and imports stay light."""

import re
import subprocess
import sys
from pathlib import Path

import grimp
import pytest

from pathtune.core.paths import STAGES
from pathtune.pipeline.code_digest import (
    IGNORED_MODULES,
    PACKAGE_DIRECTORY,
    RUNNER_MODULE,
    list_code_files,
)
from pathtune.pipeline.stages import STAGE_MODULES

ROOT = Path(__file__).parents[1]


def list_dependent_stages(name):
    assert (PACKAGE_DIRECTORY / name).is_file()
    return [stage for stage in STAGES if PACKAGE_DIRECTORY / name in list_code_files(stage)]


@pytest.mark.parametrize("stage", STAGES)
def test_a_fingerprint_covers_every_module_that_the_stage_imports(stage):
    graph = grimp.build_graph("pathtune", exclude_type_checking_imports=True, cache_dir=None)
    for module in IGNORED_MODULES:
        for importer in graph.find_modules_that_directly_import(module):
            graph.remove_import(importer=importer, imported=module)
    roots = {RUNNER_MODULE, STAGE_MODULES[stage]}
    expected = roots.union(*map(graph.find_upstream_modules, roots))
    paths = (path.relative_to(PACKAGE_DIRECTORY.parent) for path in list_code_files(stage))
    assert expected <= {".".join(p.with_suffix("").parts).removesuffix(".__init__") for p in paths}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("report/page.html", ["report"]),
        ("report/figures.py", ["report"]),
        ("tracking/served_model.py", ["report"]),
        ("datasets/splitting.py", ["prepare"]),
        ("search/pathnet/evaluator.py", ["pathnet"]),
        ("training/loop.py", ["pathnet", "autofcl", "finetune"]),
        ("search/time_budget.py", list(STAGES)),
        ("pipeline/runner.py", list(STAGES)),
        ("cli.py", []),
    ],
)
def test_a_file_concerns_only_the_stages_that_use_it(name, expected):
    assert list_dependent_stages(name) == expected


def test_the_api_and_the_command_line_import_nothing_slow():
    code = (
        "import sys, pathtune, pathtune.cli, pathtune.pipeline.runner;"
        "[getattr(pathtune, name) for name in pathtune.__all__]; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"tensorflow", "keras", "mlflow", "sklearn", "pandas"}.intersection(loaded)


def test_private_library_attributes_are_used_only_in_compat():
    pattern = re.compile(r"(?<!self)(?<!cls)\._[a-z]\w*")
    paths = [*PACKAGE_DIRECTORY.glob("networks/*.py"), *PACKAGE_DIRECTORY.glob("training/*.py")]
    texts = {path.name: path.read_text().replace("._compat", "") for path in paths}
    assert [name for name, text in texts.items() if pattern.search(text)] == ["_compat.py"]
