# conda env create -f environment.yml, in the checkout. For a GPU, add cupy.
name: paceline
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - click>=8.1
  - dask-core>=2026.8
  - distributed>=2026.8
  - google-crc32c>=1.5
  - locket>=1.0
  - matplotlib-base>=3.9
  - msgspec>=0.19
  - nibabel>=5.2
  - numba>=0.61
  - numpy>=2.0
  - pillow>=10.0
  - platformdirs>=4.0
  - rich>=13.7
  - scikit-image>=0.24
  - scipy>=1.14
  - simpleeval>=1.0
  - sortedcontainers>=2.4
  - threadpoolctl>=3.7
  - tornado>=6.2
  - trimesh>=4.4
  - xarray>=2025.9
  - zarr>=3.1.6
  - pip
  - pip:
      - .[io]
