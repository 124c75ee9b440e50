from flax import nnx


class Net(nnx.Module):
    """A small network, whose channel attention can be switched off."""

    def __init__(self, bands, *, rngs, width=32, attention=True):
        self.embed = nnx.Conv(3, width, (3, 3), rngs=rngs)
        self.gate = nnx.Linear(width, width, rngs=rngs) if attention else None
        self.mix = nnx.Linear(width, width, rngs=rngs)
        self.head = nnx.Linear(width, bands, rngs=rngs)

    def __call__(self, rgb):
        x = nnx.gelu(self.embed(rgb))
        if self.gate is not None:
            x = x * nnx.sigmoid(self.gate(x))
        return nnx.softplus(self.head(nnx.gelu(self.mix(x))))
