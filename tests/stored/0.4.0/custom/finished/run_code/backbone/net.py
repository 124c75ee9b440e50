import flax.linen as nn
import jax.numpy as jnp
from blocks import activation


class Net(nn.Module):
    bands: int

    @nn.compact
    def __call__(self, rgb):
        return nn.Dense(self.bands)(activation(nn.Dense(4)(rgb)))


def logarithm(reference, estimate):
    return jnp.log(estimate - reference)
