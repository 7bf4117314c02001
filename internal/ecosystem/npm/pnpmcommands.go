package npm

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"deps.dev/util/semver"

	"github.com/provgate/provgate/internal/ecosystem"
)

// A pnpmOffer is a command of an installed package, which may get its name in a .bin.
type pnpmOffer struct {
	pnpmCommand
	from *pnpmNode
}

// linkCommands fills the .bin of each package, of the hidden node_modules, and of each folder of the project.
func (t *pnpmTree) linkCommands(installed []*pnpmNode) error {
	for _, node := range installed {
		if err := t.fill(path.Join(node.dir, modules), t.offersInside(node)...); err != nil {
			return err
		}
	}
	if err := t.fill(pnpmHidden, t.offers(t.hoisted.private, true)); err != nil {
		return err
	}
	for _, importer := range t.importers {
		ranks := [][]pnpmOffer{t.offers(importer.installedNeeds(), false)}
		if importer.dir == "." {
			ranks = append(ranks, t.offers(t.hoisted.public, false))
		}
		if t.release.rewritten && t.options.isOn("autoinstallpeers", true) {
			ranks = append(ranks, t.offers(requiredPeers(importer), false))
		}
		if err := t.fill(path.Join(importer.dir, modules), ranks...); err != nil {
			return err
		}
	}
	return nil
}

// offers returns the commands of dependencies. With listed, only those of packages that the lockfile says have any.
func (t *pnpmTree) offers(needs []pnpmNeed, listed bool) (offers []pnpmOffer) {
	seen := map[*pnpmContent]bool{}
	for _, need := range needs {
		content := t.contents[need.pnpmNode]
		if seen[content] || (listed && (need.isFolder() || !need.HasBin)) {
			continue
		}
		seen[content] = true
		for _, command := range content.commands {
			offers = append(offers, pnpmOffer{command, need.pnpmNode})
		}
	}
	return offers
}

// offersInside returns the commands that a package's own scripts find, by rank.
func (t *pnpmTree) offersInside(node *pnpmNode) [][]pnpmOffer {
	var bundled []pnpmOffer
	for _, command := range t.contents[node].bundled {
		bundled = append(bundled, pnpmOffer{command, node})
	}
	needs := node.installedNeeds()
	if t.release.rewritten {
		return [][]pnpmOffer{append(t.offers(append(needs, pnpmNeed{node.name, node}), true), bundled...)}
	}
	// Where a peer is one of the project's folders, pnpm 10 reads every package.json.
	return [][]pnpmOffer{bundled, t.offers(needs, !slices.ContainsFunc(needs, pnpmNeed.isFolder))}
}

// requiredPeers returns the peers that a folder's own dependencies insist on.
func requiredPeers(importer *pnpmNode) (peers []pnpmNeed) {
	for _, direct := range importer.installedNeeds() {
		if direct.isFolder() {
			continue
		}
		for _, need := range direct.installedNeeds() {
			if _, isPeer := direct.Peers[need.alias]; isPeer && !direct.PeersMeta[need.alias].Optional {
				peers = append(peers, need)
			}
		}
	}
	return peers
}

// fill writes the .bin of a node_modules. A name goes to the first rank that has it.
func (t *pnpmTree) fill(folder string, ranks ...[]pnpmOffer) error {
	chosen := map[string]pnpmOffer{}
	for _, offers := range slices.Backward(ranks) {
		if err := t.use(len(offers)); err != nil {
			return err
		}
		slices.SortStableFunc(offers, t.release.compareOffers)
		for _, offer := range slices.Backward(offers) {
			chosen[offer.name] = offer
		}
	}
	if len(chosen) > 0 {
		t.draft.Folder(folder + "/.bin")
	}
	for _, offer := range ecosystem.InOrder(chosen) {
		t.writeShim(folder+"/.bin", offer)
	}
	return nil
}

// compareOffers puts first a package that is called as the command is, and then goes by name: pnpm 12 takes the
// first, and pnpm 10 the last. Of one package, the newest wins.
func (r pnpmRelease) compareOffers(a, b pnpmOffer) int {
	foreign := func(offer pnpmOffer) int {
		if offer.name == offer.owner {
			return 0
		}
		return 1
	}
	byName := strings.Compare(a.owner, b.owner)
	if !r.rewritten {
		byName = strings.Compare(collated(b.owner), collated(a.owner))
	}
	if order := cmp.Or(foreign(a)-foreign(b), byName); order != 0 || a.version == b.version {
		return order
	}
	return semver.NPM.Compare(b.version, a.version)
}

// collated makes a package's name sort as in a dictionary, with its marks in Unicode's order and before the digits.
func collated(name string) string {
	return strings.Map(func(r rune) rune {
		if rank := strings.IndexRune("_-.@/", r); rank >= 0 {
			return rune(rank)
		}
		return r
	}, strings.ToLower(name))
}
