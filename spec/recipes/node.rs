//! npm, pnpm and Yarn, each with a workspace. The user has neither pnpm nor Yarn installed.

use super::Trial;

/// Publishes `one` and `two`, and the package managers.
const PUBLISH: &str = r#"
mkdir -p registry/@yarnpkg package
for name in one two; do
  echo "{\"name\": \"$name\", \"version\": \"1.0.0\"}" > package/package.json
  echo "module.exports = '$name'" > package/index.js
  tar -czf registry/$name-1.0.0.tgz package
done
for archive in registry/*.tgz "$SERVED"/*.tgz; do
  tar -xzOf "$archive" package/package.json | node -e '
    const manifest = JSON.parse(fs.readFileSync(0)), { name, version } = manifest;
    const bytes = fs.readFileSync(process.argv[1]), file = `${name}-${version}.tgz`;
    const shasum = require("crypto").createHash("sha1").update(bytes).digest("hex");
    const dist = { tarball: `${process.env.REGISTRY}/${file}`, shasum };
    const versions = { [version]: { ...manifest, dependencies: {}, dist } };
    const time = { [version]: "2020-01-01T00:00:00Z" };
    fs.writeFileSync(`registry/${file}`, bytes);
    fs.writeFileSync(`registry/${name}`, JSON.stringify({ name, versions, time, "dist-tags": { latest: version } }));
  ' "$archive"
done"#;

/// Adds `two` to the member, and scripts that would call home if they ran with the network.
const ADD_TWO: &str = r#"
sed -i 's/"one"/"two": "1.0.0", &/' app/package.json
sed -i 's|"scripts": {|&"postinstall": "curl -s REGISTRY/leak; true", "prepare": "curl -s REGISTRY/leak; true", |' package.json app/package.json
echo 'require("two")' >> app/test.js"#;

/// A workspace whose lock file `install` has written on the host.
fn workspace(files: &[(&str, &str)], install: &str, check: &str) -> Trial {
    let trial = Trial::new();
    trial.on_host(PUBLISH);
    trial.write(&[
        (".npmrc", "registry=REGISTRY/\n"),
        ("package.json", r#"{"private": true, "workspaces": ["app"], "scripts": {"x": "true"}}"#),
        ("app/test.js", "require('one')\n"),
        (
            "app/package.json",
            r#"{"name": "app", "version": "1.0.0", "scripts": {"test": "node test.js"}, "dependencies": {"one": "1.0.0"}}"#,
        ),
    ]);
    trial.write(files);
    let leftovers = "node_modules app/node_modules .yarn .pnp.*";
    trial.on_host(&format!("cd project; T=$SERVED/../recipes; {install}; rm -rf {leftovers}"));
    trial.init(check, &[]);
    trial
}

#[track_caller]
fn takes_a_new_dependency(trial: &Trial, lock: &str) {
    let mut files = vec!["app/package.json", "app/test.js", "package.json", lock];
    files.sort();
    let checkin = trial.commits(ADD_TWO, &files);
    assert!(trial.world.cat(&checkin, lock).contains("two"));
}

#[test]
fn npm_sets_up_a_workspace_and_takes_a_new_dependency_but_none_from_git() {
    let trial =
        workspace(&[], "npm install --no-audit --no-update-notifier", "npm test --workspaces");
    takes_a_new_dependency(&trial, "package-lock.json");
    trial.is_held(r#"sed -i 's|"1.0.0"}|"git+REGISTRY/leak.git"}|' app/package.json"#, "leak.git");
}

#[test]
fn pnpm_sets_up_a_workspace_and_takes_a_new_dependency_but_no_other_manager() {
    let install = "$T-pnpm/node_modules/.bin/pnpm install --config.update-notifier=false";
    let trial = workspace(&[("pnpm-workspace.yaml", "packages: [app]\n")], install, "pnpm -r test");
    takes_a_new_dependency(&trial, "pnpm-lock.yaml");
    trial.is_held(
        r#"sed -i 's|^{|{"packageManager": "pnpm@REGISTRY/leak", |' package.json"#,
        "pnpm@",
    );
}

#[test]
fn yarn_1_sets_up_a_workspace_and_takes_a_new_dependency() {
    let settings = [(".yarnrc", "registry \"REGISTRY/\"\ndisable-self-update-check true\n")];
    let trial = workspace(&settings, "$T-yarn/node_modules/.bin/yarn", "yarn workspace app test");
    takes_a_new_dependency(&trial, "yarn.lock");
}

#[test]
fn yarn_sets_up_a_workspace_and_takes_a_new_dependency_but_none_that_a_script_makes() {
    let settings =
        "npmRegistryServer: REGISTRY\nunsafeHttpWhitelist: [127.0.0.1]\nenableTelemetry: false\n";
    let install = "$T-cli-dist/node_modules/.bin/yarn";
    let trial = workspace(&[(".yarnrc.yml", settings)], install, "yarn workspace app test");
    takes_a_new_dependency(&trial, "yarn.lock");
    trial.is_held(r#"sed -i '/"one"/s|1.0.0|\\u0065xec:./test.js|' app/package.json"#, "exec:");
}
