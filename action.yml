name: kustos check
description: Rehearse a Flux repository on a real API server, and keep one comment on the pull request up to date.

inputs:
  path:
    description: The entry folder of each cluster, one to a line.
    required: true
  root:
    description: The top of the repository.
    default: .
  base:
    description: The commit or branch to apply first. Empty for none.
    default: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha }}
  arguments:
    description: Further arguments of kustos check, one to a line, such as --helm-releases or --crds=schemas.
    default: ""
  comment:
    description: Whether to comment on the pull request. It takes the permission pull-requests write.
    default: "true"
  token:
    description: The token with which to comment.
    default: ${{ github.token }}

outputs:
  status:
    description: 0 if the check passed, 1 for findings and 2 for an error.
    value: ${{ steps.check.outputs.status }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.13"
        update-environment: false
    - id: install
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        ARGUMENTS: ${{ inputs.arguments }}
      run: '"$GITHUB_ACTION_PATH/.github/check/install"'
    - id: cache
      uses: actions/cache/restore@v5
      with:
        path: |
          ${{ runner.temp }}/kustos-cache/kustos/programs
          ${{ runner.temp }}/kustos-cache/kustos/charts
        key: kustos-${{ runner.os }}-${{ runner.arch }}-${{ steps.install.outputs.key }}
    - id: check
      shell: bash
      env:
        XDG_CACHE_HOME: ${{ runner.temp }}/kustos-cache
        ROOT: ${{ inputs.root }}
        ENTRIES: ${{ inputs.path }}
        BASE: ${{ inputs.base }}
        ARGUMENTS: ${{ inputs.arguments }}
      run: '"$GITHUB_ACTION_PATH/.github/check/run"'
    # A step of its own, since the cache's last step would be skipped after findings.
    - if: steps.cache.outputs.cache-hit != 'true' && steps.check.outputs.status != '2'
      uses: actions/cache/save@v5
      with:
        path: |
          ${{ runner.temp }}/kustos-cache/kustos/programs
          ${{ runner.temp }}/kustos-cache/kustos/charts
        key: ${{ steps.cache.outputs.cache-primary-key }}
    - if: inputs.comment == 'true' && github.event.pull_request
      shell: bash
      env:
        GH_TOKEN: ${{ inputs.token }}
        NUMBER: ${{ github.event.pull_request.number }}
        ENTRIES: ${{ inputs.path }}
      run: '"$GITHUB_ACTION_PATH/.github/check/comment"'
    - shell: bash
      env:
        STATUS: ${{ steps.check.outputs.status }}
      run: exit "$STATUS"
