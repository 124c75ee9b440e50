import ast
import subprocess
import sys
from pathlib import Path

import sissr_jax

LAYERS = (
    *("errors", "registry", "physics", "measures", "backbones", "methods"),
    *("files", "studies", "training", "reports", "cli"),
)


def test_a_folder_imports_only_from_those_above_it():
    package = Path(sissr_jax.__file__).parent
    for rank, layer in enumerate(LAYERS):
        for path in (package / layer).glob("*.py"):
            for node in ast.walk(ast.parse(path.read_text("utf-8"))):
                if isinstance(node, ast.ImportFrom) and node.module.startswith("sissr_jax"):
                    targets = node.module.split(".")[1:2] or [name.name for name in node.names]
                    assert set(targets) <= set(LAYERS[: rank + 1]), f"{path}: {node.module}"


def test_the_pure_core_and_the_step_need_no_heavy_library():
    script = """if True:
        import sys
        heavy = "colour tensorflow_datasets ml_collections orbax matplotlib h5py PIL torch"
        sys.modules.update(dict.fromkeys(heavy.split()))
        import sissr_jax.training.step
        from sissr_jax import backbones, gain_sweep, losses, measures, methods, simulate
    """
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_every_public_name_resolves():
    assert all(getattr(sissr_jax, name) is not None for name in sissr_jax.__all__)
