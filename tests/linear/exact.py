"""Bayes factors in 40-digit arithmetic, from each prior's own density."""

import mpmath as mp

mp.mp.dps = 40


def log_bf_given_g(n, k, k0, rho, g):
    return (n - k) * mp.log1p(g) / 2 - (n - k0) * mp.log1p(g * rho) / 2


def log_integral(log_f):
    """The log integral over the real line, with break points laid around every peak."""
    grid = [mp.mpf(z) / 2 for z in range(-160, 221)]
    values = [log_f(z) for z in grid]
    peaks = []
    for i in range(1, len(grid) - 1):
        if values[i - 1] < values[i] >= values[i + 1]:
            low, high = grid[i - 1], grid[i + 1]
            for _ in range(40):
                a, b = (2 * low + high) / 3, (low + 2 * high) / 3
                low, high = (a, high) if log_f(a) < log_f(b) else (low, b)
            peaks.append(low)
    top = max(map(log_f, peaks))
    points = {z for z, value in list(zip(grid, values, strict=True))[::6] if value > top - 45}
    for peak in peaks:
        for sign in (-1, 1):
            step = mp.mpf(2) ** -11
            while log_f(peak + sign * step) > top - 45:
                if log_f(peak + sign * step) < top - 0.1:
                    points.add(peak + sign * step)
                step *= 2
            points |= {peak, peak + sign * step}
    with mp.workdps(24):
        area = mp.quad(
            lambda z: mp.exp(log_f(z) - top), sorted(points), method="gauss-legendre", maxdegree=3
        )
    return top + mp.log(area)


def pep(n, k, k0, rho, delta=None, n_star=None, jeffreys=False):
    n, rho = mp.mpf(n), mp.mpf(rho)
    n_star = mp.mpf(n_star or n)
    least = (delta or n_star) * n / n_star
    a, b = ((n_star + k0 - k) / 2, (n_star - k0) / 2) if jeffreys else ((n_star - k) / 2,) * 2

    def log_f(z):  # z = logit(t)
        log_t, log_rest = -mp.log1p(mp.exp(-z)), -mp.log1p(mp.exp(z))
        g = least * mp.exp(-log_t)
        return a * log_t + b * log_rest + log_bf_given_g(n + k0 * jeffreys, k, k0, rho, g)

    log_beta = mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)
    return log_integral(lambda z: log_f(-z)) - log_beta


def _mixture(n, k, k0, rho, log_density, to_g=lambda x: x):
    def log_f(z):
        x = mp.exp(z)
        return z + log_density(x) + log_bf_given_g(n, k, k0, mp.mpf(rho), to_g(x))

    return log_integral(log_f)


def log_bf(name, n, k, k0, rho):
    if name in ("pep", "pep-jeffreys"):
        return pep(n, k, k0, rho, jeffreys=name == "pep-jeffreys")
    if name == "intrinsic":
        return pep(n, k, k0, rho, delta=1, n_star=k + 1)
    n = mp.mpf(n)
    fixed = {"g": n, "pcep": 2 * n, "dr-pep": 2 * n, "cr-pep": n + 1}
    if name in fixed:
        return log_bf_given_g(n, k, k0, mp.mpf(rho), fixed[name])
    if name == "zellner-siow":
        return _mixture(
            n, k, k0, rho, lambda g: mp.log(n / 2 / mp.pi) / 2 - 1.5 * mp.log(g) - n / (2 * g)
        )
    if name == "robust":
        r = (1 + n) / k
        return _mixture(
            n, k, k0, rho, lambda x: mp.log(r / 4) / 2 - 1.5 * mp.log(r + x), lambda x: r - 1 + x
        )
    c = n if name.endswith("-n") else mp.mpf(1)
    to_g = {"dr": lambda x: 2 * x, "cr": lambda x: x + 1, "hy": lambda x: x}[name[:2]]
    return _mixture(n, k, k0, rho, lambda x: -mp.log(2 * c) - 1.5 * mp.log1p(x / c), to_g)
