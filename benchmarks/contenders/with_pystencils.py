"""The central scheme in pystencils: a kernel for the inner nodes, and one for each pair of walls."""

import numpy as np
import pystencils as ps
import sympy
from pystencils.alignedarray import aligned_zeros
from pystencils.jit import CpuJit
from pystencils.jit.cpu import GccInfo

from contenders.central_formulas import CONSTANTS, D, P, frame_of, next_values, on_wall, walled_first_state


def solve(box, device, steps, intrinsics=False, streaming=False, flags=()):
    """Without `intrinsics`, gcc vectorises. `streaming` stores go past the cache."""
    first = walled_first_state(box)
    # The first inner node of each row lies on a cache line's start.
    state, spare = (
        [aligned_zeros(first.shape[1:], 64, first.dtype, first.itemsize) for _ in first] for _ in range(2)
    )
    for field, values in zip(state, first, strict=True):
        field[...] = values
    # A kernel may write a field at one offset only, so the high walls know the new arrays by other names.
    old, new, high = (
        [ps.Field.create_from_numpy_array(f"{name}{i}", array) for i, array in enumerate(state)]
        for name in ("old", "new", "high")
    )

    def compiled(assignments, vectorised=False, **options):
        jit = CpuJit(GccInfo(openmp=False, extra_cxxflags=list(flags)), objcache=None)
        config = ps.CreateKernelConfig(target=ps.Target.CurrentCPU, jit=jit, **options)
        config.default_dtype = box.precision
        config.cpu.vectorize.enable = vectorised
        config.cpu.vectorize.assume_inner_stride_one = config.cpu.vectorize.assume_aligned = vectorised
        config.cpu.vectorize.use_nontemporal_stores = vectorised and streaming
        return ps.create_kernel(assignments, config).compile()

    def walls(dj, di):
        """It runs along the low wall, and sets the high one too."""

        def node(f, place):
            return (new if place < 3 else high)[f][dj * place, di * place]

        last = box.cells
        rules = [
            ps.Assignment(node(f, wall), on_wall(node(f, wall + inward), node(f, wall + 2 * inward)))
            for f in (D, P)
            for wall, inward in [(0, 1), (last, -1)]
        ]
        line = np.s_[0:1, :] if dj else np.s_[1:-1, 0:1]
        return compiled(rules, iteration_slice=line, skip_independence_check=True)

    # As symbols, or SymPy would multiply the constants into every sum.
    symbols = {name: sympy.Symbol(name) for name in CONSTANTS}
    values = next_values(lambda f, dj, di: old[f][dj, di], **symbols)
    update = ps.AssignmentCollection(
        [ps.Assignment(field.center, value) for field, value in zip(new, values, strict=True)],
        [ps.Assignment(symbols[name], value) for name, value in CONSTANTS.items()],
    )
    kernels = [compiled(ps.simp.sympy_cse(update), intrinsics, ghost_layers=1), walls(0, 1), walls(1, 0)]
    names = [field.name for field in old + new + high]
    now, then = (dict(zip(names, arrays, strict=True)) for arrays in (state + 2 * spare, spare + 2 * state))

    def fetch():
        return frame_of([now[field.name] for field in old])

    while True:
        for _ in range(steps):
            for kernel in kernels:
                kernel(**now)
            now, then = then, now
        yield fetch
