# Starts uv, after installing the extras and groups that "uv run" selects and the environment lacks.
# The lines above give: locked, whether the project keeps uv.lock; groups, all its groups; present, what is installed.
# shellcheck shell=sh disable=SC2154,SC2086

root=${0%/.venv/*}
newline='
'
set -f

# The environment may have a uv of its own, as a tool's dependency. That is not the one that manages it.
uv=$root/.venv/bin/uv
IFS=:
for dir in $PATH; do
	case $dir in */.venv/bin | */.venv/provgate) continue ;; esac
	if [ -f "$dir/uv" ] && [ -x "$dir/uv" ]; then
		uv=$dir/uv
		break
	fi
done

# read_options stops at the command, whose own options are none of uv's. It fails if nothing is to be installed.
read_options() {
	running='' lacking='' exact='' place='' chosen='' narrowed=''
	while [ $# -gt 0 ]; do
		option=$1
		shift
		case $option in
		--extra | --no-extra | --group | --no-group | --only-group | --package | --project | --directory)
			[ $# -gt 0 ] || return 1
			option=$option=$1
			shift
			;;
		esac
		case $option in
		--no-sync | --no-project | --script | -s | --gui-script | --help | -h) return 1 ;;
		--isolated)
			if $locked; then unset UV_NO_SYNC; fi
			return 1
			;;
		--exact) exact=yes ;;
		--project=* | --directory=* | --package=*) place=$place$option$newline ;;
		--dev | --only-dev) chosen=$chosen--group=dev$newline ;;
		--extra=* | --group=* | --all-extras | --all-groups) chosen=$chosen$option$newline ;;
		--only-group=*)
			chosen=$chosen--group=${option#*=}$newline
			narrowed=$narrowed--no-default-groups$newline
			;;
		--no-extra=* | --no-group=* | --no-dev | --no-default-groups | --all-packages) narrowed=$narrowed$option$newline ;;
		--with | -w | --with-editable | --with-requirements | --env-file | --python | -p | --python-platform | --python-preference | \
			--index | --default-index | --index-url | -i | --extra-index-url | --find-links | -f | --index-strategy | --keyring-provider | \
			--upgrade-package | -P | --resolution | --prerelease | --fork-strategy | --exclude-newer | --exclude-newer-package | \
			--reinstall-package | --refresh-package | --link-mode | --config-setting | -C | --no-build-isolation-package | \
			--no-build-package | --no-binary-package | --cache-dir | --config-file | --color | --allow-insecure-host)
			[ $# -gt 0 ] && shift
			;;
		--) break ;;
		-*) ;;
		*)
			if [ -n "$running" ] || [ "$option" != run ]; then break; fi
			running=yes
			;;
		esac
	done
	if [ -n "$place" ] || { [ "$PWD" != "$root" ] && [ -f pyproject.toml ]; }; then present=; fi
	for option in $chosen; do
		case $present in *" $option "*) ;; *) lacking=yes ;; esac
	done
	[ -n "$running" ] && [ -n "$lacking$exact" ]
}

# install_unlocked resolves among the approved versions, since uv sync would leave a lockfile.
install_unlocked() {
	case $place$exact$narrowed in
	*--project=* | *--directory=* | *--package=* | yes* | *--no-extra=* | *--no-group=*)
		echo "provgate: that selection takes a uv.lock; to write and approve one: provgate approve -- uv lock" >&2
		exit 125
		;;
	esac
	if [ ! -f pyproject.toml ]; then cd "$root" || exit; fi
	set --
	for option in $chosen; do
		if [ "$option" = --all-groups ]; then
			IFS=' '
			for group in $groups; do set -- "$@" "--group=$group"; done
		else
			set -- "$@" "$option"
		fi
	done
	"$uv" pip install --python "$root/.venv/bin/python" -r pyproject.toml "$@"
}

install_locked() {
	if [ -z "$exact" ]; then set -- --inexact --no-install-workspace; fi
	unset UV_LOCKED UV_FROZEN
	"$uv" sync --frozen --python "$root/.venv/bin/python" "$@" $place $chosen $narrowed
}

IFS=$newline
if read_options "$@"; then
	if $locked; then (install_locked); else (install_unlocked); fi || exit
fi
exec "$uv" "$@"
