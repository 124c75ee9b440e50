"""A researcher's own file, as the tests name it in configs."""

import flax.linen as nn
import jax.numpy as jnp
import optax
from flax import nnx


def back(reference, estimate, rgb, camera, power=1):
    return jnp.abs(estimate @ camera.response - rgb) ** power


def plain_descent(schedule, sign=1):
    return optax.chain(optax.sgd(schedule), optax.scale(sign))


class Pixels(nn.Module):
    bands: int

    @nn.compact
    def __call__(self, rgb):
        return nn.Dense(self.bands, name="head")(nn.tanh(nn.Dense(6, name="body")(rgb)))


class Short(nn.Module):
    bands: int

    @nn.compact
    def __call__(self, rgb):
        return nn.Dense(self.bands - 1)(rgb)


class InLinen(nn.Module):
    bands: int
    rate: float = 0.3

    @nn.compact
    def __call__(self, rgb, train=False):
        x = nn.Conv(6, (3, 3), use_bias=False)(rgb)
        x = nn.BatchNorm(use_running_average=not train, momentum=0.8)(x)
        return nn.Dense(self.bands)(nn.Dropout(self.rate, deterministic=not train)(nn.relu(x)))


class AlwaysDrops(nn.Module):
    bands: int

    @nn.compact
    def __call__(self, rgb):
        return nn.Dense(self.bands)(nn.Dropout(0.1, deterministic=False)(rgb))


class InNnx(nnx.Module):
    reach = 1

    def __init__(self, bands, *, rngs, rate=0.3):
        self.layers = nnx.Sequential(
            nnx.Conv(3, 6, (3, 3), use_bias=False, rngs=rngs),
            nnx.BatchNorm(6, momentum=0.8, rngs=rngs),
            nnx.relu,
            nnx.Dropout(rate, rngs=rngs),
            nnx.Linear(6, bands, rngs=rngs),
        )

    def __call__(self, rgb):
        return self.layers(rgb)


class ByField(nn.Module):
    bands: int
    deterministic: bool = True

    @nn.compact
    def __call__(self, rgb):
        return nn.Dense(self.bands)(nn.Dropout(0.5, deterministic=self.deterministic)(rgb))


class ByArgument(nnx.Module):
    def __init__(self, bands, *, rngs):
        self.drop, self.head = nnx.Dropout(0.5, rngs=rngs), nnx.Linear(3, bands, rngs=rngs)

    def __call__(self, rgb, train=False):
        return self.head(self.drop(rgb, deterministic=not train))


def normalised(rgb, bands, **mode):
    return nn.Dense(bands)(nn.BatchNorm(momentum=0.8, **mode)(rgb))


class AverageByArgument(nn.Module):
    bands: int

    @nn.compact
    def __call__(self, rgb, use_running_average=True):
        return normalised(rgb, self.bands, use_running_average=use_running_average)


class AverageByField(nn.Module):
    bands: int
    use_running_average: bool

    @nn.compact
    def __call__(self, rgb):
        return normalised(rgb, self.bands, use_running_average=self.use_running_average)


class UnknownSwitch(nn.Module):
    bands: int

    @nn.compact
    def __call__(self, rgb, learn=False):
        return normalised(rgb, self.bands, use_running_average=not learn)


class HalfFrozen(nn.Module):
    bands: int

    @nn.compact
    def __call__(self, rgb, train):
        rgb = nn.BatchNorm(use_running_average=True, name="fixed")(rgb)
        return normalised(rgb, self.bands, use_running_average=not train)


class NnxAverageByArgument(nnx.Module):
    def __init__(self, bands, *, rngs):
        self.norm = nnx.BatchNorm(3, momentum=0.8, rngs=rngs)
        self.head = nnx.Linear(3, bands, rngs=rngs)

    def __call__(self, rgb, use_running_average=True):
        return self.head(self.norm(rgb, use_running_average=use_running_average))


class NnxTrainByAttribute(NnxAverageByArgument):
    def __init__(self, bands, train, *, rngs):
        super().__init__(bands, rngs=rngs)
        self.train = train

    def __call__(self, rgb):
        return super().__call__(rgb, not self.train)


class NnxUnknownSwitch(NnxAverageByArgument):
    def __call__(self, rgb, learn=False):
        return super().__call__(rgb, not learn)


class NnxWithConstant(nnx.Module):
    def __init__(self, bands, *, rngs):
        self.offset, self.head = nnx.Variable(jnp.ones(3)), nnx.Linear(3, bands, rngs=rngs)

    def __call__(self, rgb):
        return self.head(rgb - self.offset[...])


class Greedy(nn.Module):
    """It needs petabytes in training."""

    bands: int

    @nn.compact
    def __call__(self, rgb, train):
        if train:
            rgb = rgb + jnp.fft.fft(jnp.full((2**24, 2**24), rgb[0, 0, 0, 0]))[1, 1].real
        return nn.Dense(self.bands)(rgb)


class CameraInLinen(nn.Module):
    bands: int

    @nn.compact
    def __call__(self, rgb, camera, train):
        x = nn.Dense(6, use_bias=False)(rgb) + nn.Dense(6)(camera.response.ravel())
        x = nn.BatchNorm(use_running_average=not train, momentum=0.8)(x)
        return nn.Dense(self.bands)(nn.relu(x))


class CameraInNnx(nnx.Module):
    def __init__(self, bands, in_channels, *, rngs):
        self.colour = nnx.Linear(in_channels, 6, use_bias=False, rngs=rngs)
        self.camera = nnx.Linear(bands * in_channels, 6, rngs=rngs)
        self.norm, self.head = (
            nnx.BatchNorm(6, momentum=0.8, rngs=rngs),
            nnx.Linear(6, bands, rngs=rngs),
        )

    def __call__(self, rgb, camera):
        x = self.colour(rgb) + self.camera(camera.response.ravel())
        return self.head(nnx.relu(self.norm(x)))
