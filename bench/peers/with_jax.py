"""JAX on the CPU: compiled beforehand, with its inputs already on the device."""

import jax
import jax.numpy as jnp

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_platforms", "cpu")


def rbf(X, Y, gamma):
    def expanded(x, y):
        return jnp.exp(-gamma * ((x * x).sum(1)[:, None] + (y * y).sum(1) - 2 * x @ y.T))

    by_differences = _peers(X, Y, lambda a, b: (a - b) ** 2, lambda total: jnp.exp(-gamma * total))
    return by_differences | {"JAX (matmul)": _compiled(expanded, X, Y)}


def anova(X, Y, gamma):
    return _peers(X, Y, lambda a, b: jnp.exp(-gamma * (a - b) ** 2), lambda total: total)


def canberra(X, Y):
    tiny = jnp.finfo(X.dtype).tiny  # Makes 0/0 zero without a branch.

    def term(a, b):
        return jnp.abs(a - b) / (jnp.abs(a) + tiny + jnp.abs(b))

    return _peers(X, Y, term, lambda total: 1 - total / X.shape[1])


def truncated(X, Y, radius):
    scale = 1 / (radius * X.shape[1])
    return _peers(X, Y, lambda a, b: jnp.minimum(jnp.abs(a - b), radius), lambda total: 1 - total * scale)


def triangular(X, Y, radius):
    return _peers(X, Y, lambda a, b: (a - b) ** 2, lambda total: jnp.maximum(1 - jnp.sqrt(total) / radius, 0))


def intersection(X, Y):
    return _peers(X, Y, jnp.minimum, lambda total: total)


def cauchy(X, Y, width):
    return _peers(X, Y, lambda a, b: 1 / (1 + ((a - b) * (1 / width)) ** 2), lambda total: total)


def sine(X, Y, gamma):
    return _peers(X, Y, lambda a, b: jnp.sin(a - b) ** 2, lambda total: jnp.exp(-gamma * total))


def laplace(X, Y, gamma):
    return _peers(X, Y, lambda a, b: jnp.exp(-gamma * jnp.abs(a - b)), lambda total: total)


def logarithm(X, Y):
    return _peers(X, Y, lambda a, b: jnp.log1p((a - b) ** 2), lambda total: -total)


def first_call(X, Y, width):
    return jax.jit(lambda x, y: (1 / (1 + ((x[:, None] - y) / width) ** 2)).sum(-1))(X, Y).block_until_ready()


def _peers(X, Y, term, profile):
    def broadcast(x, y):
        return profile(term(x[:, None], y).sum(-1))

    def unrolled(x, y):
        return profile(sum(term(a[:, None], b) for a, b in zip(x.T, y.T, strict=True)))

    return {"JAX": _compiled(broadcast, X, Y), "JAX (unrolled)": _compiled(unrolled, X, Y)}


def _compiled(function, X, Y):
    x, y = jnp.asarray(X), jnp.asarray(Y)
    compiled = jax.jit(function).lower(x, y).compile()
    return lambda: compiled(x, y).block_until_ready()
