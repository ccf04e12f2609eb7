"""What every simulation stands on: cases, kernels, devices, clusters, caches and stores."""
