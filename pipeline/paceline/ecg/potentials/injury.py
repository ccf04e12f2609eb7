"""Ischaemia and scar, written into a copy of the operator's weights, so that no kernel need know of them."""

import dataclasses

import numpy as np

from paceline.ecg.excitation.muscle import Injury
from paceline.ecg.potentials.transfer import Transfer
from paceline.runtime.arrays import Array


def with_injury(transfer: Transfer, injury: Injury) -> tuple[Transfer, Array]:
    """The operator of the injured heart, and which clusters now have dipoles on the plateau.

    Potentials are linear in Vm, so a smaller action potential is a smaller weight.

    Scar carries no current of its own: to leave it at rest would draw an injury current over its edge.
    In each cluster it takes the mean voltage of the muscle beside it instead. That leaves no dipole inside
    it, and those on its edge cancel.
    """
    injured = dataclasses.replace(transfer, weights=transfer.weights.copy())
    amplitudes, starts = injury.amplitude[transfer.inputs], transfer.input_starts
    uneven = np.zeros(len(transfer.dipoles), bool)
    for cluster in np.flatnonzero(np.logical_or.reduceat(amplitudes != 1, starts[:-1])).tolist():
        own = slice(starts[cluster], starts[cluster + 1])
        weights, amplitude = injured.matrix(cluster), amplitudes[own]
        scar = amplitude == 0
        if scar.any() and not scar.all():
            edge = injury.beside_scar[transfer.inputs[own]]
            weights[:, edge] += weights[:, scar].sum(axis=1, keepdims=True) / max(int(edge.sum()), 1)
        weights *= amplitude
        uneven[cluster] = np.ptp(amplitude) > 0
    return injured, uneven
