# shellcheck shell=sh
# Prints the download host that each registry has told Cargo. Cargo learns it when it first asks for
# a crate, even one that does not exist, which a project without dependencies has never done.
[ -d "$HOME/.cargo/registry" ] || cargo info std >/dev/null 2>&1
sed -n 's/.*"dl" *: *"\([a-z]*:\/\/[^"/]*\).*/\1\n/p' "$HOME"/.cargo/registry/index/*/config.json 2>/dev/null | grep . || true
