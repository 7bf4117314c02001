# Everything that is not granted here is denied.

approval {
  min_age   = "24h"
  valid_for = "365d"
  reuse     = "packages"
}

profile "default" {
  capabilities = ["command: *", "listen: *"]
  filesystem   = ["write:${project}"]
}
