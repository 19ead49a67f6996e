"""One function a scheme."""

from __future__ import annotations

import math

from sympy import log, sqrt

from symdiff.schemes.interface import Noise, Scalar, Scheme, Sde, Vector


def euler(sde: Sde, x: Vector, h: Scalar, noise: Noise) -> Vector:
    return x + h * sde.drift(x) + sde.diffuse(x, sqrt(h) * noise.normal())


def tamed(sde: Sde, x: Vector, h: Scalar, noise: Noise) -> Vector:
    """Hutzenthaler, Jentzen and Kloeden (2012): the drift moves a point by less than 1 in a step."""
    drift = sde.drift(x)
    return x + h / (1 + h * sde.norm(drift)) * drift + sde.diffuse(x, sqrt(h) * noise.normal())


def metropolis(sde: Sde, x: Vector, h: Scalar, noise: Noise) -> Vector:
    """Roberts and Tweedie (1996): an Euler step, accepted by Hastings' rule, so that p is kept exactly."""
    sde.require_density()
    y = sde.propose(euler(sde, x, h, noise))
    log_ratio = sde.log_density(y) - sde.log_density(x) + sde.log_reversal_ratio(y, h, noise.normal())
    return sde.accept_if(log(noise.uniform()) < log_ratio, y)


def leimkuhler_matthews(sde: Sde, x: Vector, h: Scalar, noise: Noise) -> Vector:
    """Leimkuhler and Matthews (2013): each normal is shared between two steps."""
    sde.require_constant_sigma()
    return x + h * sde.drift(x) + sde.diffuse(x, sqrt(h) / 2 * (noise.previous_normal() + noise.normal()))


def milstein(sde: Sde, x: Vector, h: Scalar, noise: Noise) -> Vector:
    """Milstein (1974), in the Itô form that needs no Lévy areas."""
    sde.require_commuting_noise()
    return euler(sde, x, h, noise) + h / 2 * sde.noise_curvature(noise.normal())


SCHEMES = {
    "euler": Scheme(euler, strong_order=0.5, weak_order=1, stationary_order=1),
    "tamed": Scheme(tamed, strong_order=0.5, weak_order=1, stationary_order=1),
    "metropolis": Scheme(metropolis, strong_order=0.25, weak_order=0.5, stationary_order=math.inf, rejects=True),
    "leimkuhler-matthews": Scheme(leimkuhler_matthews, strong_order=0.5, weak_order=1, stationary_order=2),
    "milstein": Scheme(milstein, strong_order=1, weak_order=1, stationary_order=1),
}
