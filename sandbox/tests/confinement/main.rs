//! Runs every case in a process of its own. Started by root, it runs each as root and as a plain user.

mod acts;
mod guards;
mod lifetime;
mod limits;
mod running;
mod support;

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

type Case = (&'static str, fn());

#[macro_export]
macro_rules! cases {
    ($($case:ident),* $(,)?) => { pub const CASES: &[$crate::Case] = &[$((stringify!($case), $case)),*]; };
}

const PLAIN_ID: u32 = 65_529;

#[derive(Clone, Copy, Debug)]
enum Caller {
    Ourselves,
    PlainUser,
    /// As in a container.
    RootWhoMayNotMount,
}

fn main() -> ExitCode {
    ocx2_sandbox::enter_if_helper();
    let cases = [guards::CASES, running::CASES, limits::CASES, lifetime::CASES].concat();
    let words: Vec<String> = std::env::args().skip(1).collect();
    match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--act", ref act @ ..] => acts::perform(act),
        ["--case", name] => {
            // A case that hangs is ended by the alarm.
            nix::unistd::alarm::set(180);
            cases.iter().find(|case| case.0 == name).unwrap().1();
        }
        ref words => {
            let filters: Vec<_> = words.iter().filter(|word| !word.starts_with('-')).collect();
            let wanted = |name: &&str| {
                filters.is_empty() || filters.iter().any(|filter| name.contains(**filter))
            };
            return run_all(cases.iter().map(|case| case.0).filter(wanted).collect());
        }
    }
    ExitCode::SUCCESS
}

fn run_all(names: Vec<&str>) -> ExitCode {
    // A plain user may be unable to reach the build folder.
    let folder = tempfile::tempdir().unwrap();
    support::set_mode(folder.path(), 0o755);
    let program = folder.path().join("confinement");
    std::fs::copy("/proc/self/exe", &program).unwrap();
    support::set_mode(&program, 0o755);

    let (mut passed, mut failed) = (0, 0);
    for name in names {
        let mut callers = vec![Caller::Ourselves];
        if ocx2_sandbox::host_owner().is_some() {
            callers.push(Caller::PlainUser);
            callers.extend(name.contains("mounts").then_some(Caller::RootWhoMayNotMount));
        }
        for caller in callers {
            let ok = run(&program, name, caller);
            println!("test {name} ({caller:?}) ... {}", if ok { "ok" } else { "FAILED" });
            *(if ok { &mut passed } else { &mut failed }) += 1;
        }
    }
    println!(
        "\ntest result: {}. {passed} passed; {failed} failed",
        if failed == 0 { "ok" } else { "FAILED" }
    );
    ExitCode::from(u8::from(failed > 0))
}

fn run(program: &Path, name: &str, caller: Caller) -> bool {
    const CAP_SYS_ADMIN: libc::c_ulong = 21;
    let mut command = Command::new(program);
    command.args(["--case", name]).current_dir("/");
    match caller {
        Caller::Ourselves => &mut command,
        Caller::PlainUser => command.uid(PLAIN_ID).gid(PLAIN_ID).env_remove("TMPDIR"),
        // SAFETY: one system call, with no pointer.
        Caller::RootWhoMayNotMount => unsafe {
            command.pre_exec(|| {
                Ok(nix::errno::Errno::result(libc::prctl(libc::PR_CAPBSET_DROP, CAP_SYS_ADMIN))
                    .map(drop)?)
            })
        },
    };
    command.status().unwrap().success()
}
