name: Set up
description: Python, and the system's OpenCL and OpenGL ES drivers.
runs:
  using: composite
  steps:
    - uses: actions/setup-python@v5
      with:
        python-version: "3.11"
        cache: pip
        cache-dependency-path: constraints.txt
    - shell: bash
      run: |
        sudo apt-get update
        sudo apt-get install --yes pocl-opencl-icd libegl1 libegl-mesa0 libgles2 libgl1-mesa-dri
