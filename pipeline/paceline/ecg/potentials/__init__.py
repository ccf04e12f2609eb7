"""From the cells' voltages to potentials on the surfaces."""
