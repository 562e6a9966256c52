"""The PEP priors straight from their definition, for samples small enough to list every y*.

Nothing here uses the package.
"""

import itertools

import numpy as np
from scipy.special import betaln, expit, gammaln, logsumexp


def cumulant(family, eta):
    return np.exp(eta) if family == "poisson" else np.logaddexp(0, eta)


def mean_and_variance(family, eta):
    if family == "poisson":
        return np.exp(eta), np.exp(eta)
    return expit(eta), expit(eta) * expit(-eta)


def likelihood(family, x, w, z, beta):
    eta = beta @ x.T
    return (z * eta - w * cumulant(family, eta)).sum(axis=-1)


def information(family, x, w, beta):
    return np.einsum("mi,ij,ik->mjk", w * mean_and_variance(family, beta @ x.T)[1], x, x)


def supremum(family, x, w, z, steps=40):
    """L(z) for each row of z, by Newton steps that move no eta_i by more than 2, or half."""
    beta = np.zeros((len(z), x.shape[1]))
    for _ in range(steps):
        gradient = (z - w * mean_and_variance(family, beta @ x.T)[0]) @ x
        curvature = information(family, x, w, beta) + 1e-11 * np.eye(x.shape[1])
        step = np.linalg.solve(curvature, gradient[..., None])[..., 0]
        moves = np.abs(step @ x.T) / np.maximum(2, np.abs(beta @ x.T) / 2)
        beta += step / np.maximum(1, moves.max(axis=1, keepdims=True))
    return likelihood(family, x, w, z, beta)


def every_data_set(family, w, most_count):
    ranges = [range(most_count if family == "poisson" else int(trials) + 1) for trials in w]
    return np.array(list(itertools.product(*ranges)), float)


def log_predictive(family, w, imaginary, psi):
    """log M(y*), with the power psi."""
    s, W = imaginary.sum(axis=-1), w.sum()
    if family == "poisson":
        rows = (imaginary * np.log(w) - gammaln(imaginary + 1)).sum(axis=-1)
        return gammaln(s / psi + 0.5) + (s / psi + 0.5) * np.log(psi / W) + rows / psi
    ways = gammaln(w + 1) - gammaln(imaginary + 1) - gammaln(w - imaginary + 1)
    return ways.sum(axis=-1) + betaln(s / psi + 0.5, (W - s) / psi + 0.5)


def joint_prior(family, w, imaginary, prior):
    """Nodes of delta, and the log prior of each pair of a node and a data set."""
    N = len(w) if family == "poisson" else w.sum()
    if isinstance(prior.delta, str):
        delta, c = np.exp(np.arange(-9, 16, 0.7)), N if prior.delta == "hyper-n" else 1
        log_mass = np.log(delta) - prior.a / 2 * np.log1p(delta / c)
    else:
        delta, log_mass = np.array([prior.delta or N], float), np.zeros(1)
    table = np.array(
        [log_predictive(family, w, imaginary, d if prior.diffuse else 1) for d in delta]
    )
    if prior.diffuse and prior.normalised:
        table -= logsumexp(table, axis=1, keepdims=True)
    return delta, table + log_mass[:, None]


def log_evidence(family, x, y, w, prior, most_count=36, steps=40):
    """log m(y) up to a constant that all models share; x includes the intercept."""
    imaginary = every_data_set(family, w, most_count)
    delta, table = joint_prior(family, w, imaginary, prior)
    alone = supremum(family, x, w, imaginary, steps)
    for row, d in zip(table, delta, strict=True):
        joint = supremum(family, x, w, (d * y + imaginary) / (1 + d), steps)
        row += (1 + 1 / d) * joint - alone / d - x.shape[1] / 2 * np.log1p(d)
    return logsumexp(table)


def gibbs(family, x, y, w, prior, chains=1500, sweeps=110, most_count=28):
    """Draws of beta and delta, (sweeps, chains, ...), from the joint posterior with y*.

    Its density is p(delta) M(y*) exp(l(y; beta) + l(y*; beta)/delta) J(beta) over the Laplace form
    exp(L(y*)/delta) delta^(d/2). Each y*_i and delta are drawn in turn, and beta by random walk.
    """
    random, d = np.random.default_rng(0), x.shape[1]
    imaginary = every_data_set(family, w, most_count)
    delta, table = joint_prior(family, w, imaginary, prior)
    table -= supremum(family, x, w, imaginary) / delta[:, None] + d / 2 * np.log(delta[:, None])
    sizes = (imaginary.max(axis=0) + 1).astype(int)

    def choose(log_weight):
        return (log_weight + random.gumbel(size=log_weight.shape)).argmax(axis=1)

    def density(beta):
        power = likelihood(family, x, w, imaginary[state], beta) / delta[node]
        jeffreys = np.linalg.slogdet(information(family, x, w, beta))[1] / 2
        return likelihood(family, x, w, y, beta) + power + jeffreys

    beta, node = np.zeros((chains, d)), np.full(chains, np.abs(np.log(delta / 4)).argmin())
    state = np.full(chains, np.ravel_multi_index(y.astype(int), sizes))
    kept = []
    for _ in range(sweeps):
        height = density(beta)
        for scale in (0.3, 0.8, 2.0):
            trial = beta + scale * random.standard_normal(beta.shape)
            reached = density(trial)
            moves = np.log(random.random(chains)) < reached - height
            beta, height = np.where(moves[:, None], trial, beta), np.where(moves, reached, height)
        for i, eta in enumerate(x @ beta.T):
            stride, values = sizes[i + 1 :].prod(), np.arange(sizes[i])
            options = state[:, None] + stride * (values - imaginary[state, i, None].astype(int))
            tilt = values * (eta / delta[node])[:, None]
            state = options[np.arange(chains), choose(table[node[:, None], options] + tilt)]
        power = likelihood(family, x, w, imaginary[state], beta)
        node = choose(table[:, state].T + power[:, None] / delta)
        kept.append((beta, delta[node]))
    return tuple(np.array(values) for values in zip(*kept[sweeps // 2 :], strict=True))
