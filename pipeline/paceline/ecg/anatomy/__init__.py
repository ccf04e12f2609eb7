"""From a labelled volume, a torso and electrodes to a lattice of cells and four surfaces."""
