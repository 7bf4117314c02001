package policy

import (
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// agentGrants stands for a project's grants to the agent profile, in a policy that does not define it.
const agentGrants = "the built-in profile " + AgentProfile

// laterKeys are the blocks, keys and kinds of grant that the first release does not know. It refuses a policy that has one.
var laterKeys = []string{
	"advisories", "approval.admit", "approval.file_hosts", "approval.ignore_last_modified", "approval.reuse", "approval.reuse_from",
	"approval.undated", "image.unsigned", "package." + byRebuildKey, "plugin.evidence", "queue", Git + ":", Hide + ":", agentGrants,
}

// LaterKeys returns those in a policy for which every member needs a later provgate than the first release.
func LaterKeys(text []byte) (keys []string) {
	top, err := syntax("sandbox.hcl", text)
	if err != nil {
		return nil
	}
	used := map[string]bool{}
	for _, block := range top.body.Blocks {
		used[block.Type] = true
		if slices.Contains(block.Labels, AgentProfile) {
			used[block.Type+" "+AgentProfile] = true
		}
		for name, attribute := range block.Body.Attributes {
			used[block.Type+"."+name] = true
			if name == "capabilities" || name == "filesystem" {
				for _, kind := range kindsIn(attribute.Expr) {
					used[kind+":"] = true
				}
			}
		}
	}
	used[agentGrants] = used["project "+AgentProfile] && !used["profile "+AgentProfile]
	return slices.DeleteFunc(slices.Clone(laterKeys), func(key string) bool { return !used[key] })
}

// kindsIn reads only the start of each grant, since the rest may hold a variable.
func kindsIn(list hcl.Expression) (kinds []string) {
	items, _ := hcl.ExprList(list) // the parser says what is wrong with it
	for _, item := range items {
		template, isText := item.(*hclsyntax.TemplateExpr)
		if !isText || len(template.Parts) == 0 {
			continue
		}
		if start, isPlain := template.Parts[0].(*hclsyntax.LiteralValueExpr); isPlain && start.Val.Type() == cty.String {
			kind, _ := cutKind(start.Val.AsString())
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

// WithQueue adds a queue to a policy that has none.
func WithQueue(text []byte, location string) []byte {
	return fmt.Appendf(slices.Clone(text), "\nqueue {\n  location = %s\n}\n", quote(location))
}
