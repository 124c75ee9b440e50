from sissr_jax.cli import run

run()
