# shellcheck shell=bash disable=SC2154
# Each recipe's real tool, and the packages that the tests' own registries serve.
debian make python3-venv python3-pip maven default-jdk-headless junit4 libsurefire-java \
  libmaven-{clean,compiler,dependency,jar,resources}-plugin-java
conda recipes uv poetry cmake go-nocgo
node recipes-testers jest@30 vitest@4
served=$tools/recipes-served
if [ ! -e "$served/installed" ]; then
  mkdir -p "$served"
  /usr/bin/python3 -m pip download --quiet --dest "$served" 'flit_core<4'
  for package in pnpm@10 yarn@1 @yarnpkg/cli-dist@4; do
    name=${package%@*} && name=${name##*/}
    node "recipes-$name" "$package"
    tar -czhf "$served/$name.tgz" -C "$tools/recipes-$name/node_modules/${package%@*}" --transform 's|^\.|package|' .
  done
  touch "$served/installed"
fi
