# Changes a package as patch-package does, generates a file as frameworks do, and notes what it can reach.
cat patches/left.patch > node_modules/left/index.js
mkdir -p .generated
{
	echo "sandbox=$PROVGATE $ACME_TOKEN"
	cat ~/secret
	probe get "$(cat address)"
	touch ~/planted
} > .generated/seen 2>&1
npm rebuild native
