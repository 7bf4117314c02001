package plugin

import "testing"

func TestEntryMayNotSteerProvgate(t *testing.T) {
	for name, want := range map[string]bool{
		"RUSTUP_HOME": true, "https_proxy": true, "npm_config_registry": true, "UV_INDEX_URL": true, "PYENV_ROOT": true,
		"NODE_ENV": false, "GITHUB_TOKEN": false, "GOOGLE_API_KEY": false,
	} {
		if _, err := variableGrants(map[string]any{name: "x"}); (err != nil) != want {
			t.Errorf("%s: %v", name, err)
		}
	}
}
