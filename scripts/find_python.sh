#!/bin/sh
# Prints the path of a Python of version $1, such as 3.14, or nothing if there is none.
version=$1

# Runs the candidate, because a name proves nothing: a pyenv shim exists for unselected versions.
# TensorFlow has no free-threaded build, and Debian packages ensurepip separately.
exit_if_usable() {
    "$1" -c '
import ensurepip, os, sys, sysconfig
if sysconfig.get_python_version() != sys.argv[1] or sysconfig.get_config_var("Py_GIL_DISABLED"):
    sys.exit(1)
print(os.path.realpath(sys.executable))' "$version" 2>/dev/null && exit
}

exit_if_usable "$PYTHON"
IFS=:
for name in "python$version" python3 python; do
    for directory in $PATH; do
        exit_if_usable "$directory/$name"
    done
done
for installation in \
    "${PYENV_ROOT:-$HOME/.pyenv}/versions/$version"* \
    "${UV_PYTHON_INSTALL_DIR:-${XDG_DATA_HOME:-$HOME/.local/share}/uv/python}/cpython-$version"*; do
    exit_if_usable "$installation/bin/python3"
done
exit 0
