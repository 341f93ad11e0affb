//! What a sandbox cannot reach, tried on decoys that each case makes.

use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::net::{SocketAddr, UnixListener};

use ocx2_sandbox::{Access, Io, host_owner};

use crate::support::{Bench, eventually, our_descendants, set_mode, words};

crate::cases![
    only_mounts_are_seen,
    read_only_mounts_and_the_system_stay_unchanged,
    mounts_nest_in_any_order,
    roots_private_files_stay_closed_in_mounts,
    a_link_left_at_either_end_of_a_mount_is_refused,
    landlock_closes_a_named_pipe_in_a_read_only_mount,
    sockets_are_reached_only_through_mounts,
    the_hosts_loopback_is_reached_only_with_its_network,
    the_command_has_no_privilege,
    the_environment_is_only_what_was_given_and_in_no_argument_list,
    no_descriptor_is_inherited,
    init_is_out_of_the_commands_reach,
    needless_system_calls_are_closed,
    memory_folders_are_bounded,
];

fn landlock_version() -> i64 {
    // SAFETY: the version query takes a null pointer.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, 1u32) }
}

fn only_mounts_are_seen() {
    let bench = Bench::new();
    let decoy = bench.path("decoy");
    fs::write(&decoy, "outside").unwrap();
    symlink(&decoy, bench.path("work/link")).unwrap();
    for path in [decoy.to_str().unwrap(), "link", "../decoy"] {
        bench.refuses(&format!("cat {path}"), "No such file");
    }
    assert_eq!(
        bench.output("ls -A /home /run /tmp /dev/shm"),
        "/dev/shm:\n\n/home:\nagent\n\n/run:\nocx2\npostgresql\n\n/tmp:\n"
    );
    assert_eq!(
        bench.output("ls /etc | grep -E 'shadow|ssh|resolv|npmrc|machine-id'; echo /proc/[0-9]*"),
        "/proc/1 /proc/2\n"
    );
}

fn read_only_mounts_and_the_system_stay_unchanged() {
    let mut bench = Bench::new();
    bench.mount(&bench.make_folder("tools"), "/tools", Access::ReadOnly);
    for path in ["/tools/new", "/new", "/usr/new", "/etc/new", "/dev/new", "/run/ocx2/bin/new"] {
        bench.refuses(&format!("touch {path}"), "Read-only file system");
    }
    bench.output("mkdir a b && echo text > a/file && ln a/file b/link && mv a/file b/ && touch /var/tmp/x /home/agent/x");
    assert_eq!(fs::read_to_string(bench.path("work/b/file")).unwrap(), "text\n");
}

fn mounts_nest_in_any_order() {
    let mut bench = Bench::new();
    let (file, own_name) = (bench.path("file"), bench.make_folder("own name"));
    fs::write(&file, "one file\n").unwrap();
    set_mode(&file, 0o644);
    bench.mount(&file, "/work/target/deep/file", Access::ReadOnly);
    bench.mount(&bench.make_folder("cache"), "/work/target", Access::ReadWrite);
    bench.mount(&own_name, &own_name, Access::ReadWrite);
    bench.mount("/dev/zero".as_ref(), "/dev/extra", Access::Device);
    bench.sandbox.mounts.reverse();
    let script = format!(
        "cat target/deep/file && head -c 3 /dev/extra > target/out && touch '{}/x'",
        own_name.display()
    );
    assert_eq!(bench.output(&script), "one file\n");
    assert_eq!(fs::read(bench.path("cache/out")).unwrap(), [0; 3]);
    assert!(own_name.join("x").exists());
}

fn roots_private_files_stay_closed_in_mounts() {
    let bench = Bench::new();
    bench.output("touch made");
    let owner = fs::metadata(bench.path("work/made")).unwrap().uid();
    assert_eq!(owner, host_owner().map_or(nix::unistd::geteuid().as_raw(), |(uid, _)| uid));
    assert_ne!(owner, 0);
    if host_owner().is_some() {
        fs::write(bench.path("work/decoy"), "root's").unwrap();
        set_mode(&bench.path("work/decoy"), 0o660);
        bench.refuses("cat decoy", "Permission denied");
    }
}

fn a_link_left_at_either_end_of_a_mount_is_refused() {
    let mut bench = Bench::new();
    let decoy = bench.make_folder("decoy");
    symlink(&decoy, bench.path("work/.cargo")).unwrap();
    bench.mount(&bench.make_folder("cache"), "/work/.cargo/registry", Access::ReadWrite);
    let error = bench.sandbox.start(&words(&["true"]), Io::Pipes).err().unwrap();
    assert!(error.message.contains(".cargo is a link"), "{error}");
    assert_eq!(fs::read_dir(decoy).unwrap().count(), 0);

    bench.sandbox.mounts.pop();
    bench.mount(&bench.path("work/.cargo"), "/cache", Access::ReadOnly);
    let error = bench.sandbox.start(&words(&["true"]), Io::Pipes).err().unwrap();
    assert!(error.message.contains(".cargo is a link"), "{error}");
}

fn landlock_closes_a_named_pipe_in_a_read_only_mount() {
    let mut bench = Bench::new();
    let folder = bench.make_folder("tools");
    nix::unistd::mkfifo(&folder.join("pipe"), nix::sys::stat::Mode::empty()).unwrap();
    set_mode(&folder.join("pipe"), 0o666);
    bench.mount(&folder, "/tools", Access::ReadOnly);
    bench.refuses("echo x 1<>/tools/pipe", "Permission denied");
}

fn greet(listener: UnixListener) {
    std::thread::spawn(move || {
        listener.incoming().for_each(|stream| stream.unwrap().write_all(b"hello").unwrap())
    });
}

fn sockets_are_reached_only_through_mounts() {
    let mut bench = Bench::new();
    let folder = bench.make_folder("sockets");
    let socket = folder.join("socket");
    greet(UnixListener::bind(&socket).unwrap());
    set_mode(&socket, 0o666);
    let name = format!("ocx2-decoy-{}", std::process::id());
    greet(UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap());
    bench.mount(&socket, "/given", Access::ReadOnly);
    bench.mount(&folder, "/run/ocx2/gate", Access::ReadOnly);
    assert_eq!(
        bench.output("ocx2 --act unix /given && ocx2 --act unix /run/ocx2/gate/socket"),
        "hellohello"
    );
    bench.refuses(&format!("ocx2 --act unix {}", socket.display()), "No such file");
    bench.refuses(&format!("ocx2 --act abstract {name}"), "Connection refused");

    // Older kernels cannot refuse these two, as the manual says.
    bench.sandbox.host_network = true;
    assert_eq!(
        bench.run(&format!("ocx2 --act abstract {name}")).out == "hello",
        landlock_version() < 6
    );
    bench.sandbox.mounts.truncate(1);
    bench.mount(&folder, "/tools", Access::ReadOnly);
    assert_eq!(bench.run("ocx2 --act unix /tools/socket").out == "hello", landlock_version() < 9);
}

fn the_hosts_loopback_is_reached_only_with_its_network() {
    let mut bench = Bench::new();
    let decoy = TcpListener::bind("127.0.0.1:0").unwrap();
    let script = format!("ocx2 --act tcp {}", decoy.local_addr().unwrap().port());
    std::thread::spawn(move || decoy.accept().unwrap().0.write_all(b"hello").unwrap());
    bench.refuses(&script, "Connection refused");
    bench.sandbox.host_network = true;
    assert_eq!(bench.output(&script), "hello");
}

fn the_command_has_no_privilege() {
    let mut bench = Bench::new();
    bench.sandbox.user = "bot".into();
    assert_eq!(
        bench.output("id -u; id -un; id -gn; echo ~bot; uname -n"),
        "1000\nbot\nbot\n/home/agent\nsandbox\n"
    );
    let status = bench.output("cat /proc/self/status");
    for set in ["CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb", "SigBlk"] {
        assert!(status.contains(&format!("{set}:\t0000000000000000")), "{set} in {status}");
    }
    assert!(status.contains("NoNewPrivs:\t1") && status.contains("Seccomp:\t2"), "{status}");
    bench.refuses("unshare --user true", "unshare failed");
    bench.sandbox.user = "a:x:0:0\nroot".into();
    assert_eq!(bench.output("cut -d: -f3 /etc/passwd"), "1000\n65534\n");
}

fn the_environment_is_only_what_was_given_and_in_no_argument_list() {
    let mut bench = Bench::new();
    bench.sandbox.env = [("KEY".into(), "decoy-value\n=".into())].into();
    let ran =
        crate::support::finish(bench.sandbox.start(&words(&["/usr/bin/env"]), Io::Pipes).unwrap());
    assert_eq!(ran.out, "KEY=decoy-value\n=\n");
    assert!(!bench.run("cat /proc/1/environ").out.contains("PATH"));

    let _process = bench.start(": > ready; exec sleep 100", Io::Pipes);
    eventually("the command runs", || bench.path("work/ready").exists());
    let processes = our_descendants();
    assert_eq!(processes.len(), 3, "bwrap, init and the command");
    let read = |path| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
    for process in processes {
        assert!(!read(process.join("cmdline")).contains("decoy-value"));
        assert!(!read(process.join("environ")).contains("PATH="));
    }
}

fn no_descriptor_is_inherited() {
    let mut bench = Bench::new();
    let _inheritable = nix::unistd::dup(fs::File::create(bench.path("decoy")).unwrap()).unwrap();
    bench.sandbox.limits.processes = Some(50);
    bench.sandbox.listen = vec![8080];
    for io in [Io::Pipes, Io::Terminal { rows: 24, columns: 80 }] {
        let listed = crate::support::finish(bench.start("ls /proc/$$/fd; :", io)).out;
        assert_eq!(listed.split_whitespace().collect::<Vec<_>>(), ["0", "1", "2"]);
    }
}

fn init_is_out_of_the_commands_reach() {
    let bench = Bench::new();
    assert_eq!(
        bench.output("for signal in TERM SEGV STOP KILL; do kill -$signal 1; done; echo alive"),
        "alive\n"
    );
    bench.refuses("ls /proc/1/fd/", "Permission denied");
    bench.refuses("cat /proc/1/mem", "Permission denied");
}

fn needless_system_calls_are_closed() {
    Bench::new().output("ocx2 --act calls");
}

fn memory_folders_are_bounded() {
    let sizes = Bench::new().output("df -BG --output=size /tmp /dev/shm /home/agent");
    assert_eq!(sizes.split_whitespace().skip(1).collect::<Vec<_>>(), ["2G", "1G", "2G"]);
}
