name: Set up
description: Python, the system's OpenCL and OpenGL ES drivers, and qemu.
inputs:
  cache:
    description: The package manager whose downloads are kept between runs, if any.
    default: pip
runs:
  using: composite
  steps:
    - uses: actions/setup-python@v7
      with:
        python-version: "3.11"
        cache: ${{ inputs.cache }}
        cache-dependency-path: constraints.txt
    - shell: bash
      run: |
        sudo apt-get update
        sudo apt-get install --yes pocl-opencl-icd libegl1 libegl-mesa0 libgles2 libgl1-mesa-dri \
          qemu-user
