import sys

from sissr_jax.cli import main

sys.exit(main())
