# Include this file, set PROVGATE_TRUST and PROVGATE_ROOT, and have your own jobs extend .provgate.
# The runner must have provgate on its PATH.
.provgate:
  before_script:
    - provgate trust follow --root="$PROVGATE_ROOT" -- "$PROVGATE_TRUST"

# It fails until the team has approved the packages. For a queue at a mirror, set PROVGATE_TOKEN.
provgate-propose:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0"
  script:
    # A key that lies on the runner must not sign a merge request.
    - export PROVGATE_KEYS= PROVGATE_HOME="$(mktemp -d)"
    - provgate trust follow --root="$PROVGATE_ROOT" -- "$PROVGATE_TRUST"
    - provgate review --yes --base="$CI_MERGE_REQUEST_DIFF_BASE_SHA" --markdown > provgate-review.md
    - provgate approve --yes
  artifacts:
    when: always
    expose_as: provgate review
    paths: [provgate-review.md]

# Scope these to the environment: PROVGATE_ONLINE_KEY, a protected variable of type File, and the login for the storage.
# There, PROVGATE_TRUST must be the folder or bucket.
provgate-publish:
  extends: .provgate
  environment: provgate-publisher
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  script:
    # Renewing fails while known malware is approved, and its revocation may be what waits to be published.
    - provgate trust publish --key "$PROVGATE_ONLINE_KEY" || failed=$?
    - provgate trust renew --key "$PROVGATE_ONLINE_KEY"
    - exit "${failed:-0}"
