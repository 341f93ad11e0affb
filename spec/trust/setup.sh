# shellcheck shell=bash disable=SC2154
# The second verifier with its linter and type checker, pip for the proxy, and the sandbox to compare with.
debian python3-venv python3-pip openssl
if [ ! -e "$tools/trust-python/installed" ]; then
  /usr/bin/python3 -m venv "$tools/trust-python"
  "$tools/trust-python/bin/pip" install --quiet cryptography rfc8785 mypy==2.5.0 ruff==0.17.8
  touch "$tools/trust-python/installed"
fi
node trust-npm @anthropic-ai/sandbox-runtime
