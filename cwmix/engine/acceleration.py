"""Anderson acceleration of a fixed-point map, for many starts at once."""

import numpy as np

from cwmix.arrays import Array
from cwmix.linalg import solve_positive

_MEMORY = 5
_FIRST_REACH = 2.0


class Accelerator:
    """Proposes where EM is heading from its last few steps; the caller judges each proposal.

    `target` is the plain EM step from the last accepted point, `(S, D)`.
    """

    def __init__(self, target: Array) -> None:
        starts, size = target.shape
        self.target = target
        self.residual = np.zeros_like(target)
        self.target_changes = np.zeros((starts, _MEMORY, size))
        self.residual_changes = np.zeros((starts, _MEMORY, size))
        # How many plain steps long a jump may be.
        self.reach = np.full(starts, _FIRST_REACH)
        self.steps = 0

    def propose(self, bold: Array) -> Array:
        """A jump for the `bold` starts, and the plain step for the others."""
        changes = self.residual_changes
        gram = changes @ changes.swapaxes(1, 2)
        diagonal = np.einsum("sii->si", gram)
        diagonal *= 1.0 + 1e-8
        diagonal += 1e-200
        mix = solve_positive(gram, np.einsum("smd,sd->sm", changes, self.residual))
        jump = np.einsum("sm,smd->sd", mix, self.target_changes)
        plain = np.einsum("sd,sd->s", self.residual, self.residual)
        size = np.minimum(self.reach * np.sqrt(plain / np.einsum("sd,sd->s", jump, jump)), 1.0)
        # Near a saddle the extrapolation points back at it, so the opposite way leads out.
        size *= np.where(np.einsum("sd,sd->s", jump, self.residual) > plain, 1.0, -1.0)
        jump *= size[:, None]
        return self.target + np.where((bold & (size == size))[:, None], jump, 0.0)

    def record(self, point: Array, target: Array, accepted: Array, jumped: Array) -> None:
        """Learn that the map sends `point` to `target`, for the starts that moved there."""
        residual = target - point
        if not accepted.all():
            target = np.where(accepted[:, None], target, self.target)
            residual = np.where(accepted[:, None], residual, self.residual)
        if self.steps:
            slot = self.steps % _MEMORY
            np.subtract(target, self.target, out=self.target_changes[:, slot])
            np.subtract(residual, self.residual, out=self.residual_changes[:, slot])
        factor = np.where(jumped, np.where(accepted, 2.0, 0.2), 1.0)
        self.reach = np.minimum(np.maximum(self.reach * factor, 1.0), 1e4)
        self.target, self.residual = target, residual
        self.steps += 1

    def keep(self, starts: Array) -> None:
        for name in ("target", "residual", "target_changes", "residual_changes", "reach"):
            setattr(self, name, getattr(self, name)[starts])
