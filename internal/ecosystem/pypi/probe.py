"""Print what decides which wheels this interpreter takes, and where they go."""

import json
import os
import platform
import sys
import sysconfig


def find_pip() -> str:
    for site in (sysconfig.get_path("purelib"), os.path.join(sys.base_prefix, "lib/python3/dist-packages")):
        if os.path.isdir(os.path.join(site, "pip")):
            return os.path.join(site, "pip")
    return ""


def find_glibc() -> str:
    try:
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").rpartition(" ")[2]
    except (OSError, ValueError):
        return ""


def describe() -> "dict[str, object]":
    system = os.uname()
    return {
        "prefix": sys.base_prefix,
        "library": os.path.basename(sysconfig.get_path("stdlib")),
        "abi": sysconfig.get_config_var("SOABI") or "",
        "glibc": find_glibc(),
        "pip": find_pip(),
        "markers": {
            "implementation_name": sys.implementation.name,
            "implementation_version": "%d.%d.%d" % sys.implementation.version[:3],
            "os_name": os.name,
            "platform_machine": system.machine,
            "platform_python_implementation": platform.python_implementation(),
            "platform_release": system.release,
            "platform_system": system.sysname,
            "platform_version": system.version,
            "python_full_version": "%d.%d.%d" % sys.version_info[:3],
            "python_version": "%d.%d" % sys.version_info[:2],
            "sys_platform": sys.platform,
        },
    }


print(json.dumps(describe()))
