work=$(mktemp -d)
python3 -m venv --without-pip "$work/env"
touch "$work/constraints"
mkdir "$work/sdist" "$work/unpacked"

# A constraint chooses among the versions of what is required anyway, and adds no package.
install() {
	python3 -m pip --python "$work/env/bin/python" install --quiet --no-compile --constraint "$work/constraints" "$@"
}

cat >"$work/hook.py" <<'END'
import functools, importlib, os, sys
step, kind, result, backend, *folders = sys.argv[1:]
sys.path[:0] = map(os.path.abspath, folders)
module, _, inner = backend.partition(":")
hooks = functools.reduce(getattr, filter(None, inner.split(".")), importlib.import_module(module))
if step == "build":
    getattr(hooks, "build_" + kind)(result)
else:
    requires = getattr(hooks, "get_requires_for_build_" + kind, list)()
    with open(result, "w") as file:
        file.writelines(line + "\n" for line in requires)
END

# build KIND FOLDER BACKEND [BACKEND-PATH...] makes a wheel or an sdist of the current folder, as PEP 517 says.
build() {
	kind=$1 into=$2
	shift 2
	PATH="$work/env/bin:$PATH" python "$work/hook.py" ask "$kind" "$work/more" "$@"
	if [ -s "$work/more" ]; then install --requirement "$work/more"; fi
	PATH="$work/env/bin:$PATH" python "$work/hook.py" build "$kind" "$into" "$@"
}
