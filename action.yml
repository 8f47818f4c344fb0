name: Set up Softwarp
description: Lets the later steps of a Linux job run CUDA programs on the CPU
inputs:
  wheel:
    description: The path or URL of a built wheel. Without one, this revision is built with the runner's Rust.
    default: ""
  devices:
    description: How many devices programs see
    default: "1"
runs:
  using: composite
  steps:
    - shell: bash
      env:
        WHEEL: ${{ inputs.wheel }}
        DEVICES: ${{ inputs.devices }}
      run: '"$GITHUB_ACTION_PATH/packaging/set-up-job"'
