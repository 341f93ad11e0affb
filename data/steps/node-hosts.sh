# shellcheck shell=sh
# Prints the registries, those of scopes included, as each package manager at hand reports them.
{
  npm config get registry --no-workspaces
  npm config list --no-workspaces | sed -n 's/^@[^ ]*:registry = "\(.*\)"$/\1/p'
  [ ! -e pnpm-lock.yaml ] || pnpm config get registry
  [ ! -e yarn.lock ] || { yarn config get registry; yarn config get npmRegistryServer; }
} 2>/dev/null | grep -E '^https?://' || true
