//! Starting commands, their streams, and the errors on the way.

use std::fs;
use std::io::Write;
use std::process::Command;

use ocx2_sandbox::{Access, Ending, Io, terminal_size, unread_bytes};

use crate::support::{Bench, eventually, finish, set_mode, words};

crate::cases![
    streams_and_exit_codes_come_back,
    large_input_and_environment_arrive_whole,
    a_program_that_cannot_start_is_no_exit_code,
    unread_input_is_counted,
    a_terminal_has_job_control_and_a_size,
    listeners_are_served_from_outside,
    bad_requests_are_named,
    a_missing_or_blocked_bwrap_says_what_to_do,
    a_replaced_program_still_serves,
    the_base_system_compiles_and_resolves,
    the_probe_finds_this_host_fit,
    a_detached_command_has_its_own_session_and_no_descriptors,
];

fn streams_and_exit_codes_come_back() {
    let bench = Bench::new();
    let ran = bench.run("cat; echo out > /dev/stdout; echo err > /dev/stderr; exit 1");
    assert_eq!((ran.ending, &*ran.out, &*ran.err), (Ending::Exited(1), "out\n", "err\n"));
    // SAFETY: ignoring a signal runs no code. The command must not inherit this.
    unsafe { libc::signal(libc::SIGTERM, libc::SIG_IGN) };
    assert_eq!(bench.run("kill -TERM $$").ending, Ending::Exited(143));
    assert_eq!(bench.run("kill -40 $$").ending, Ending::Exited(168));
}

fn large_input_and_environment_arrive_whole() {
    let mut bench = Bench::new();
    bench.sandbox.env.extend((0..8).map(|index| (format!("V{index}"), "é".repeat(50_000))));
    let mut process = bench.start("cat; printf %s \"$V7\"", Io::Pipes);
    let mut input = process.input.take().unwrap();
    std::thread::spawn(move || input.write_all(&vec![b'x'; 3 << 20]).unwrap());
    assert!(finish(process).out == "x".repeat(3 << 20) + &"é".repeat(50_000));
}

fn a_program_that_cannot_start_is_no_exit_code() {
    let mut bench = Bench::new();
    let reason = |bench: &Bench, program| match finish(
        bench.sandbox.start(&words(&[program]), Io::Pipes).unwrap(),
    )
    .ending
    {
        Ending::NotStarted(reason) => reason,
        other => panic!("{program}: {other:?}"),
    };
    assert!(reason(&bench, "absent").contains("absent: No such file"));
    assert!(reason(&bench, "/etc/passwd").contains("Permission denied"));
    bench.sandbox.env.insert("PATH".into(), "/work".into());
    assert!(reason(&bench, "true").contains("No such file"));
    bench.sandbox.workdir = "/absent".into();
    assert!(reason(&bench, "/bin/true").contains("cannot enter /absent"));
}

fn unread_input_is_counted() {
    let bench = Bench::new();
    let mut process = bench.start("until [ -e go ]; do sleep 0.02; done; cat", Io::Pipes);
    let mut input = process.input.take().unwrap();
    input.write_all(b"12345").unwrap();
    assert_eq!(unread_bytes(&input).unwrap(), 5);
    assert_eq!(terminal_size(&input), None);
    fs::write(bench.path("work/go"), "").unwrap();
    eventually("the input is read", || unread_bytes(&input).unwrap() == 0);
    drop(input);
    assert_eq!(finish(process).out, "12345");
}

fn a_terminal_has_job_control_and_a_size() {
    let bench = Bench::new();
    let script = "set -m; stty noflsh; tty; stty size < /dev/tty
        sh -c 'trap \"stty size; touch resized\" WINCH; trap \"exit 7\" INT; touch ready; while :; do sleep 0.02; done'
        echo job ended with $?";
    let mut process = bench.start(script, Io::Terminal { rows: 24, columns: 80 });
    let mut keyboard = process.input.take().unwrap();
    eventually("the job runs", || bench.path("work/ready").exists());
    process.control().resize(50, 132);
    assert_eq!(terminal_size(&keyboard), Some((50, 132)));
    eventually("the job hears of the new size", || bench.path("work/resized").exists());
    keyboard.write_all(b"\x03").unwrap();
    let shown = finish(process).out;
    assert!(
        shown.starts_with("/dev/pts/0\r\n24 80\r\n50 132\r\n")
            && shown.contains("job ended with 7"),
        "{shown}"
    );
}

fn listeners_are_served_from_outside() {
    let mut bench = Bench::new();
    bench.sandbox.listen = vec![3128, 8080];
    let mut process = bench.start("ocx2 --act tcp 8080; ocx2 --act tcp 3128", Io::Pipes);
    for (listener, name) in process.listeners.drain(..).zip(["first", "second"]) {
        std::thread::spawn(move || {
            listener.accept().unwrap().0.write_all(name.as_bytes()).unwrap()
        });
    }
    assert_eq!(finish(process).out, "secondfirst");
}

fn bad_requests_are_named() {
    let refusal = |change: fn(&mut Bench), command: &[&str]| {
        let mut bench = Bench::new();
        change(&mut bench);
        bench.sandbox.start(&words(command), Io::Pipes).err().unwrap().message
    };
    assert!(refusal(|_| (), &[]).contains("empty"));
    for (change, named) in [
        (
            (|it| it.mount("/absent".as_ref(), "/a", Access::ReadOnly)) as fn(&mut Bench),
            "cannot mount /absent",
        ),
        (|it| it.mount("/usr".as_ref(), "/a/../..", Access::ReadOnly), "/a/../.."),
        (|it| it.mount("/usr".as_ref(), "relative", Access::ReadOnly), "relative"),
        (|it| it.mount("/usr".as_ref(), "/usr/absent", Access::ReadOnly), "/usr/absent"),
        (|it| it.sandbox.listen = vec![8080, 8080], "port 8080"),
        (|it| drop(it.sandbox.env.insert("A=B".into(), String::new())), "A=B"),
    ] {
        let message = refusal(change, &["true"]);
        assert!(message.contains(named), "{message}");
    }
}

fn a_missing_or_blocked_bwrap_says_what_to_do() {
    let bench = Bench::new();
    let folder = bench.make_folder("bin");
    // SAFETY: each case has a process of its own, and this one has no other thread.
    unsafe { std::env::set_var("PATH", &folder) };
    assert!(ocx2_sandbox::require().unwrap_err().hint.contains("apt install bubblewrap"));
    assert!(!ocx2_sandbox::probe()[0].ok);

    fs::write(
        folder.join("bwrap"),
        "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1",
    )
    .unwrap();
    set_mode(&folder.join("bwrap"), 0o755);
    let error = bench.sandbox.start(&words(&["true"]), Io::Pipes).err().unwrap();
    assert!(
        error.message.contains("uid map")
            && error.hint.contains("AppArmor")
            && error.hint.contains("container")
    );
}

fn a_replaced_program_still_serves() {
    let bench = Bench::new();
    fs::copy("/proc/self/exe", bench.path("copy")).unwrap();
    let ran = Command::new(bench.path("copy")).args(["--act", "replaced"]).output().unwrap();
    assert_eq!(ran.stdout, b"same\n", "{}", String::from_utf8_lossy(&ran.stderr));
}

fn the_base_system_compiles_and_resolves() {
    let script = "echo 'int main(void) { return 42; }' > a.c && cc a.c -o a && ./a; echo $?
        getent hosts localhost > /dev/null || exit; echo a b | awk '{ print $2 }'";
    assert_eq!(Bench::new().output(script), "42\nb\n");
}

fn the_probe_finds_this_host_fit() {
    let findings = ocx2_sandbox::probe();
    assert!(findings.iter().all(|finding| finding.ok), "{findings:#?}");
    assert_eq!(findings.last().unwrap().code, "limit-output");
}

fn a_detached_command_has_its_own_session_and_no_descriptors() {
    let _inheritable = nix::unistd::dup(std::io::stdout()).unwrap();
    let mut command = Command::new("sh");
    command.args(["-c", "ls /proc/$$/fd; [ $$ = $(cut -d' ' -f6 /proc/$$/stat) ] && echo leader"]);
    ocx2_sandbox::detach(&mut command);
    assert_eq!(command.output().unwrap().stdout, b"0\n1\n2\nleader\n");
}
