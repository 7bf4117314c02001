"""Imports the outermost modules of a distribution, whose names need not be its own."""
import importlib
import importlib.metadata
import os
import site
import sys
import traceback

target, name = os.path.abspath(sys.argv[1]), sys.argv[2]
found = importlib.metadata.distributions(name=name, path=[target])
files = {file.parts for distribution in found for file in distribution.files or []}
sys.path.insert(0, target)
site.addsitedir(target)  # runs the .pth files, as every start of Python would

modules = set()
for parts in files:
    if parts[-1].endswith((".py", ".so")):
        depth = next((n for n in range(1, len(parts)) if parts[:n] + ("__init__.py",) in files), len(parts))
        module = parts[: depth - 1] + (parts[depth - 1].split(".")[0],)
        if module[0] != "bin" and all(word.isidentifier() for word in module):
            modules.add(".".join(module))

failed = False
for module in sorted(modules):
    try:
        importlib.import_module(module)
    except BaseException:
        traceback.print_exc()
        failed = True
sys.exit(int(failed) if modules else name + " has no module to import")
