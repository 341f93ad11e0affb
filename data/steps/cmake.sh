# shellcheck shell=sh disable=SC2154
# Configures the project as the check does, which fetches what `FetchContent` declares.
risks=$(find . -name _deps -prune -o -type f \( -name CMakeLists.txt -o -name '*.cmake' \) \
  -exec grep -hE '^\s*(GIT_REPOSITORY|GIT_TAG|URL)\s|FetchContent_Declare|CPMAddPackage' {} + || true)
allow_only_known "$risks"
# CMake's files are programs, so an agent's are left to the step that has no network.
if is_unapproved; then exit 0; fi
need cmake
line=$(printf '%s\n' "$named" | grep '^cmake ' | grep -vEm1 ' (--build|--install|--version|--workflow|-E|-P)\b') || line='cmake -S . -B build'
# A check that makes its own folder and configures from inside it would find that folder in its way.
case "$line " in *' .. '*) exit 0 ;; *"$folder"*) cd "$top" || exit ;; esac
cat >"$own/configure" <<END
cd "\$top/.${PWD#"$top"}" && $line -DFETCHCONTENT_BASE_DIR="\$own/deps" -DFETCHCONTENT_UPDATES_DISCONNECTED=ON "\$@"
END
# A project that fetches nothing may fail to configure, since mending that may be the task.
# shellcheck source=/dev/null
(. "$own/configure") || [ -z "$risks" ]
