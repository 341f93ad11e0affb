# shellcheck shell=sh disable=SC2154
# Prints the indexes that are set, and pip's own with the host that it downloads from.
printenv UV_DEFAULT_INDEX UV_INDEX_URL PIP_EXTRA_INDEX_URL | tr ' ' '\n'
sed -n 's/.*registry = "\(http[^"]*\)".*/\1/p' uv.lock 2>/dev/null | sort -u
for python in .venv/bin/python python3 /usr/bin/python3; do
  "$python" -Ic '
from pip._internal.commands import create_command
from pip._internal.models.index import PyPI
index = create_command("install").parse_args([])[0].index_url
print(index)
if index == PyPI.simple_url:
    print("https://" + PyPI.file_storage_domain)' 2>/dev/null && break
done
true
