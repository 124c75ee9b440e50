import subprocess
import sys

import sissr_jax


def test_the_pure_core_and_the_step_need_no_heavy_library():
    script = """if True:
        import sys
        heavy = "colour tensorflow_datasets ml_collections orbax matplotlib h5py PIL torch"
        sys.modules.update(dict.fromkeys(heavy.split()))
        import sissr_jax.training.step, sissr_jax.training.optimizers
        from sissr_jax import backbones, gain_sweep, losses, measures, methods, simulate
    """
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_every_public_name_resolves():
    assert all(getattr(sissr_jax, name) is not None for name in sissr_jax.__all__)
