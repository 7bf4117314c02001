# The runner must have provgate on its PATH. Inputs reach the scripts only as variables, so no text of a pull request is run.
name: provgate
description: Follow a team's trust repository, and propose a pull request's packages or publish what has been signed
inputs:
  location:
    description: The team's trust repository. To publish, it is the folder or bucket
    required: true
  root:
    description: The digest of its first root, as trust init prints it
    required: true
  task:
    description: follow, propose or publish
    default: follow
  base:
    description: For propose, the commit that the review compares with
    default: ${{ github.event.pull_request.base.sha }}
  token:
    description: For a queue at a mirror, a token with the scope ask
    default: ""
  online-key:
    description: For publish, the content of the online key's file
    default: ""
runs:
  using: composite
  steps:
    - shell: bash
      env:
        TASK: ${{ inputs.task }}
        LOCATION: ${{ inputs.location }}
        ROOT: ${{ inputs.root }}
      run: |
        [[ $TASK =~ ^(follow|propose|publish)$ ]] || { echo "the task is follow, propose or publish" >&2; exit 2; }
        [[ $TASK == propose ]] || provgate trust follow --root="$ROOT" -- "$LOCATION"
    - if: inputs.task == 'propose'
      shell: bash
      env:
        BASE: ${{ inputs.base }}
        LOCATION: ${{ inputs.location }}
        ROOT: ${{ inputs.root }}
        PROVGATE_TOKEN: ${{ inputs.token }}
      run: |
        # A key that lies on the runner must not sign a pull request.
        export PROVGATE_KEYS= PROVGATE_HOME="$(mktemp -d "$RUNNER_TEMP/XXXXXXXX")"
        provgate trust follow --root="$ROOT" -- "$LOCATION"
        provgate review --yes --base="$BASE" --markdown >> "$GITHUB_STEP_SUMMARY"
        provgate approve --yes
    - if: inputs.task == 'publish'
      shell: bash
      env:
        ONLINE_KEY: ${{ inputs.online-key }}
        PROVGATE_TOKEN: ${{ inputs.token }}
      run: |
        key=$(mktemp "$RUNNER_TEMP/XXXXXXXX.key")
        trap 'rm -f "$key"' EXIT
        printenv ONLINE_KEY > "$key"
        # Renewing fails while known malware is approved, and its revocation may be what waits to be published.
        provgate trust publish --key "$key" || failed=$?
        provgate trust renew --key "$key"
        exit "${failed:-0}"
