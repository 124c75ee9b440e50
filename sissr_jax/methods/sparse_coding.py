"""Sparse coding (Arad and Ben-Shahar, 2016): a K-SVD dictionary of spectra, matched by its RGB."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from sissr_jax.errors import InputError
from sissr_jax.methods.method import Classical, Pixels, Variables
from sissr_jax.physics.camera import Camera, project
from sissr_jax.physics.scale import normalize, polar

Atoms = Float[Array, "atoms size"]
_SIGNALS_AT_ONCE = 1024
_MOST_ATOMS_BY_DEFAULT = 5  # More atoms per pixel fit the noise of overlapping channels.


def matching_pursuit(
    signal: Float[Array, " size"], atoms: Atoms, sparsity: int
) -> tuple[Int[Array, " sparsity"], Float[Array, " sparsity"]]:
    """Orthogonal matching pursuit over unit atoms. Returns the chosen atoms and their weights."""
    residual, weights, chosen = signal, jnp.zeros(sparsity), []
    # Gram-Schmidt: each basis vector, and its coefficients over the chosen atoms.
    basis: list[tuple[Array, Array]] = []
    for k in range(sparsity):
        chosen.append(jnp.argmax(jnp.abs(project(residual, atoms.T))))
        vector, mixture = atoms[chosen[-1]], jnp.zeros(sparsity).at[k].set(1)
        for old_vector, old_mixture in basis:
            overlap = jnp.sum(vector * old_vector)
            vector, mixture = vector - overlap * old_vector, mixture - overlap * old_mixture
        length = polar(vector)[1]
        length = jnp.where(length > 1e-4, length, jnp.inf)  # A dependent atom adds nothing.
        vector, mixture = vector / length, mixture / length
        basis.append((vector, mixture))
        along = jnp.sum(residual * vector)
        residual, weights = residual - along * vector, weights + along * mixture
    return jnp.stack(chosen), weights


def k_svd(signals: Float[Array, "count size"], atoms: Atoms, sparsity: int, rounds: int) -> Atoms:
    """Improves a dictionary by K-SVD, with one power iteration for each atom's rank-one fit."""

    def update_atom(residuals: Array, entry: tuple[Array, Array]) -> tuple[Array, Array]:
        atom, weights = entry
        residuals += jnp.outer(weights, atom)
        direction, length = polar(project(weights, residuals))
        atom = jnp.where(length > 0, direction, atom)
        weights = jnp.where(weights != 0, project(atom, residuals.T), 0)
        return residuals - jnp.outer(weights, atom), atom

    def one_round(_: Array, atoms: Array) -> Array:
        pursue = functools.partial(matching_pursuit, atoms=atoms, sparsity=sparsity)
        chosen, weights = jax.lax.map(pursue, signals, batch_size=_SIGNALS_AT_ONCE)
        codes = jnp.zeros((len(atoms), len(signals)))
        codes = codes.at[chosen, jnp.arange(len(signals))[:, None]].add(weights)
        return jax.lax.scan(update_atom, signals - project(codes.T, atoms), (atoms, codes))[1]

    return jax.lax.fori_loop(0, rounds, one_round, atoms)


@dataclasses.dataclass(frozen=True)
class SparseCoding(Classical):
    """Codes each pixel over the atoms' RGB values, and applies that code to their spectra.

    Attributes:
        atoms: The size of the dictionary.
        sparsity: The number of atoms per pixel. One for each channel reproduces it exactly. That
            is the default, up to five.
        fit_sparsity: The number of atoms per training spectrum.
        rounds: The number of K-SVD iterations.
    """

    atoms: int = 500
    sparsity: int | None = None
    fit_sparsity: int = 1
    rounds: int = 10

    def fit(
        self, key: PRNGKeyArray, train: Pixels, validation: Pixels, camera: Camera, floor: float
    ) -> dict[str, Array]:
        """Learns the dictionary from the normalised training spectra whose mean exceeds `floor`."""
        if len(train.spectra) < self.atoms:
            raise InputError(
                f"{self.atoms} atoms need at least as many training pixels. Raise train.pixels."
            )
        usable = jnp.mean(train.spectra, axis=-1) > floor
        shapes = jnp.where(usable[:, None], normalize(train.spectra), 0)
        atoms = self.atoms if camera.channels > 1 else 1  # One channel cannot tell atoms apart.
        start = jax.random.choice(key, shapes, (atoms,), False, usable.astype(shapes.dtype))
        spectra = k_svd(shapes, start, self.fit_sparsity, self.rounds)
        rgb, length = polar(project(spectra, camera.response))
        return {"rgb": rgb, "spectra": spectra / jnp.where(length > 0, length, 1)}

    def apply(self, variables: Variables, rgb: ArrayLike) -> Float[Array, "*pixels bands"]:
        atoms, spectra = jnp.asarray(variables["rgb"]), jnp.asarray(variables["spectra"])
        channels = atoms.shape[-1]
        sparsity = self.sparsity or min(channels, _MOST_ATOMS_BY_DEFAULT)

        def decode(signal: Array) -> Array:
            chosen, weights = matching_pursuit(signal, atoms, sparsity)
            return jnp.sum(weights[:, None] * spectra[chosen], axis=0)

        direction, length = polar(rgb)
        shapes = jax.lax.map(decode, direction.reshape(-1, channels), batch_size=_SIGNALS_AT_ONCE)
        return length * shapes.reshape(*direction.shape[:-1], -1)
