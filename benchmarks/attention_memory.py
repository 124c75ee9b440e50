"""Reports the peak memory of the full-size AWAN on one 482x512 image, on Linux.

python benchmarks/attention_memory.py
"""

import argparse
import resource
import time

import jax
import jax.numpy as jnp

from sissr_jax.backbones import AWAN


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--blocks", type=int, default=AWAN.blocks)
    module, key = AWAN(blocks=parser.parse_args().blocks), jax.random.key(0)
    variables = jax.jit(module.init)(key, jnp.zeros((4, 4, 3)))
    start = time.perf_counter()
    cube = jax.jit(module.apply)(variables, jax.random.uniform(key, (482, 512, 3)))
    assert jnp.isfinite(cube).all()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"{cube.shape} in {time.perf_counter() - start:.0f} s, peak {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
