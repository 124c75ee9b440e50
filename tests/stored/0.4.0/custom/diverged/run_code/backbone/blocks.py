import jax

activation = jax.nn.tanh
