# shellcheck shell=bash
# Two agents of the Agent Client Protocol. With Debian's Node, npm would pick an old Qwen Code.
conda nodejs 'nodejs>=22'
PATH=${tools:?}/nodejs/bin:$PATH node acp @google/gemini-cli @qwen-code/qwen-code
conda ollama 'ollama=*=cpu*'
# The yardstick of scripts/repair, and that script's linter and type checker.
debian python3 python3-venv
# A sandbox is shown the real path, and Python writes the one that it is given into each script.
repair=$(realpath "${tools:?}")/repair
if [ ! -e "$repair/installed" ]; then
  /usr/bin/python3 -m venv "$repair"
  "$repair/bin/pip" install --quiet mini-swe-agent==2.4.6 mypy==2.5.0 ruff==0.17.8
  touch "$repair/installed"
fi
