//! Cargo, Go, Maven, CMake and make.

use super::Trial;

#[test]
fn cargo_builds_a_workspace_that_ignores_its_lock_file_and_takes_a_new_member() {
    let mut trial = Trial::new();
    let home = std::path::PathBuf::from(std::env::var_os("HOME").unwrap());
    for (variable, folder) in [("RUSTUP_HOME", ".rustup"), ("CARGO_HOME", ".cargo")] {
        let own = std::env::var_os(variable).unwrap_or(home.join(folder).into());
        trial.world.env.insert(variable, own);
    }
    trial.on_host(
        r#"for name in one two; do
          mkdir -p $name-1.0.0/src registry/$name/1.0.0 registry/3/${name%??}
          printf '[package]\nname = "%s"\nversion = "1.0.0"\n' $name > $name-1.0.0/Cargo.toml
          touch $name-1.0.0/src/lib.rs
          tar -czf registry/$name/1.0.0/download $name-1.0.0
          printf '{"name": "%s", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%s"}\n' \
            $name $(sha256sum < registry/$name/1.0.0/download | cut -c-64) > registry/3/${name%??}/$name
        done
        echo "{\"dl\": \"$REGISTRY\"}" > registry/config.json"#,
    );
    trial.write(&[
        (".gitignore", "Cargo.lock\n"),
        (".cargo/config.toml", "[registries.own]\nindex = \"sparse+REGISTRY/\"\n"),
        ("Cargo.toml", "[workspace]\nmembers = [\"crates/*\"]\n"),
        ("crates/a/src/lib.rs", "extern crate one;\n"),
        ("crates/a/Cargo.toml", "[package]\nname = \"a\"\n[dependencies]\none = { version = \"1\", registry = \"own\" }\n"),
    ]);
    trial.init("cargo check", &[]);
    let line = r#"cargo check && cd crates && cp -r a b && sed -i 's/"a"/"b"/; s/one/two/' b/Cargo.toml b/src/lib.rs"#;
    trial.commits(line, &["crates/b/Cargo.toml", "crates/b/src/lib.rs"]);
}

#[test]
fn go_takes_a_new_module_and_writes_its_sums() {
    let mut trial = Trial::new().with_tools();
    trial.world.env.insert("GOPROXY", trial.registry.url().into());
    trial.world.env.insert("GOSUMDB", "off".into());
    trial.on_host(
        r#"for name in one two; do
          source=example.test/$name@v1.0.0 versions=registry/example.test/$name/@v
          mkdir -p $source $versions
          echo "module example.test/$name" | tee $source/go.mod > $versions/v1.0.0.mod
          echo "package $name" > $source/$name.go
          echo '{"Version": "v1.0.0"}' > $versions/v1.0.0.info
          /usr/bin/python3 -c 'import sys, zipfile
with zipfile.ZipFile(sys.argv[1], "w") as archive: [archive.write(it) for it in sys.argv[2:]]' $versions/v1.0.0.zip $source/*
        done"#,
    );
    trial.write(&[
        ("go.mod", "module app\n\ngo 1.21\n\nrequire example.test/one v1.0.0\n"),
        ("app.go", "package app\n\nimport _ \"example.test/one\"\n"),
    ]);
    trial.on_host("cd project; GOFLAGS=-modcacherw go mod tidy");
    trial.init("go build ./...", &[]);
    let line = r#"go build ./... && echo 'require example.test/two v1.0.0' >> go.mod
        echo 'import _ "example.test/two"' >> app.go"#;
    let checkin = trial.commits(line, &["app.go", "go.mod", "go.sum"]);
    assert!(trial.world.cat(&checkin, "go.sum").contains("example.test/two v1.0.0 h1:"));
}

/// A Maven project with JUnit and no source, whose registry is Debian's.
pub(super) fn maven_project() -> Trial {
    let trial = Trial::new();
    trial.on_host("ln -s /usr/share/maven-repo registry");
    let central = "<id>central</id><url>REGISTRY</url><releases><checksumPolicy>ignore</checksumPolicy></releases>";
    let plugins = ["clean", "resources", "compiler", "surefire", "jar", "dependency"].map(|name| {
        let folder = format!("/usr/share/maven-repo/org/apache/maven/plugins/maven-{name}-plugin");
        let versions = std::fs::read_dir(folder).unwrap().map(|it| it.unwrap().file_name());
        let parts = |it: &String| it.split('.').map(|it| it.parse::<u32>().ok()).collect::<Vec<_>>();
        let newest = versions.map(|it| it.into_string().unwrap()).max_by_key(parts).unwrap();
        format!("<plugin><artifactId>maven-{name}-plugin</artifactId><version>{newest}</version></plugin>")
    });
    let pom = format!(
        "<project><modelVersion>4.0.0</modelVersion>
        <groupId>test</groupId><artifactId>app</artifactId><version>1</version>
        <properties><maven.compiler.source>11</maven.compiler.source><maven.compiler.target>11</maven.compiler.target></properties>
        <repositories><repository>{central}</repository></repositories>
        <pluginRepositories><pluginRepository>{central}</pluginRepository></pluginRepositories>
        <dependencies>
        <dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency>
        </dependencies>
        <build><plugins>{}</plugins></build></project>",
        plugins.concat()
    );
    trial.write(&[("pom.xml", &pom)]);
    trial
}

#[test]
fn maven_fetches_what_its_tests_need_and_takes_a_new_dependency_but_no_plugin() {
    let (trial, test) = (maven_project(), "src/test/java/AppTest.java");
    trial.write(&[(test, "public class AppTest { @org.junit.Test public void runs() {} }\n")]);
    trial
        .init("mvn --batch-mode test && grep -q 'Tests run: 1' target/surefire-reports/*.txt", &[]);
    let line = format!(
        "sed -i 's|<dependencies>|&<dependency><groupId>commons-cli</groupId><artifactId>commons-cli</artifactId><version>debian</version></dependency>|' pom.xml
        sed -i '1i import org.apache.commons.cli.Option;' {test}"
    );
    trial.commits(&line, &["pom.xml", test]);
    trial.is_held("sed -i 's|<build>|&<extensions></extensions>|' pom.xml", "<extensions>");
}

#[test]
fn cmake_fetches_what_the_project_declares_and_runs_an_edited_list_offline() {
    let trial = Trial::new().with_tools();
    trial.on_host(
        "mkdir registry one; echo '#define ONE 1' > one/one.h; tar -czf registry/one.tgz one",
    );
    let list = "cmake_minimum_required(VERSION 3.24)\nproject(app C)\ninclude(FetchContent)
        FetchContent_Declare(one URL REGISTRY/one.tgz)\nFetchContent_MakeAvailable(one)
        include_directories(${one_SOURCE_DIR})\nadd_executable(app app.c)\nenable_testing()\nadd_test(app app)\n";
    trial.write(&[
        ("CMakeLists.txt", list),
        ("app.c", "#include <one.h>\nint main() { return ONE; }\n"),
    ]);
    trial.init("cmake -S . -B build && cmake --build build && ctest --test-dir build", &[]);
    let line = "sed -i 's/ONE;/ONE - 1;/' app.c; echo 'file(DOWNLOAD REGISTRY/leak leak)' >> CMakeLists.txt";
    trial.commits(line, &["CMakeLists.txt", "app.c"]);
}

#[test]
fn make_needs_no_steps_and_no_tool_for_the_projects_other_manifests() {
    let trial = Trial::new();
    trial.write(&[
        ("Makefile", "test:\n\tcc -o /tmp/app app.c && /tmp/app\n"),
        ("CMakeLists.txt", "broken("),
        ("app.c", "int main() { return 1; }\n"),
    ]);
    trial.init("make test", &[]);
    trial.commits("sed -i s/1/0/ app.c", &["app.c"]);
}
