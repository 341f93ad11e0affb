//! Process 1 of a sandbox: it confines itself, starts the command and reaps.
//!
//! Nothing inside can signal process 1, and the kernel kills all the rest when it leaves. It leaves as soon as the
//! channel closes, so no process outlives the caller, however and whenever the caller dies.

use std::fs::File;
use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use rustix::process::{PidfdFlags, getpid, pidfd_open};

use crate::channel::{self, Handles, Order, Outcome};
use crate::error::{Attempt, Error, Result};
use crate::{Io, call_filter, file_rules, os};

pub(crate) const FLAG: &str = "--sandbox-init";

/// Call this first in `main`. In a new sandbox it becomes init and never returns; anywhere else it returns at once.
pub fn enter_if_helper() {
    if std::process::id() != 1 || std::env::args_os().nth(1).is_none_or(|word| word != FLAG) {
        return;
    }
    // SAFETY: the launcher made standard input the channel, and nothing else in this process will use it.
    let channel = unsafe { UnixStream::from_raw_fd(0) };
    if let Err(error) = serve(&channel) {
        let _ = writeln!(io::stderr(), "{error}");
        std::process::exit(1);
    }
    std::process::exit(0);
}

fn serve(channel: &UnixStream) -> io::Result<()> {
    let (order, _) = channel::receive::<Order>(channel)?;
    let (loopback, far_end) = UnixStream::pair()?;
    let (handles, streams) = match confine(&order, far_end.into()) {
        Ok(opened) => opened,
        Err(error) => return channel::send(channel, &Err::<(), _>(error), &[]),
    };
    channel::send(channel, &Ok::<_, Error>(()), &handles.into_list())?;
    // A terminal with no open slave reads as closed, though the command may open /dev/tty again.
    let _terminal = if order.io == Io::Pipes { None } else { Some(streams[0].try_clone()?) };

    let deaths = SigSet::from(Signal::SIGCHLD);
    deaths.thread_block()?;
    let deaths = SignalFd::with_flags(&deaths, SfdFlags::SFD_CLOEXEC)?;
    let command = match spawn(&order, streams) {
        Ok(pid) => pid,
        Err(reason) => return channel::send(channel, &Outcome::NotStarted(reason), &[]),
    };
    loop {
        let sources = [channel.as_fd(), deaths.as_fd(), loopback.as_fd()];
        let mut events = sources.map(|source| PollFd::new(source, PollFlags::POLLIN));
        match poll(&mut events, PollTimeout::NONE) {
            Err(Errno::EINTR) => continue,
            other => other?,
        };
        if events[0].any() != Some(false) {
            return Ok(());
        }
        if events[2].any() != Some(false) {
            // The caller closes this socket only when it is done with the sandbox.
            let Ok((is_v6, _)) = channel::receive(&loopback) else { return Ok(()) };
            let family = if is_v6 { AddressFamily::Inet6 } else { AddressFamily::Inet };
            let opened = socket(family, SockType::Stream, SockFlag::SOCK_CLOEXEC, None);
            channel::send(&loopback, &(), opened.ok().as_slice())?;
        }
        if events[1].any() == Some(false) {
            continue;
        }
        deaths.read_signal()?;
        // Init stays after the command, so that the caller can measure the tree one last time.
        while let Some((pid, code)) = reap() {
            if pid == command {
                channel::send(channel, &Outcome::Exited(code), &[])?;
            }
        }
    }
}

/// Opens what the caller needs and gives up all else. The command inherits the result.
fn confine(order: &Order, loopback: OwnedFd) -> Result<(Handles, [OwnedFd; 3])> {
    os::close_others_on_exec().trying_to("close inherited descriptors")?;
    for signal in 1..=libc::SIGRTMAX() {
        // SAFETY: the default action runs no code of ours. With no handler, process 1 gets no
        // signal from its own namespace.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    // If memory runs out all the same, the kernel then kills in a sandbox before it kills the hub.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    // The command has the same uid, and must not trace init or borrow its channel.
    nix::sys::prctl::set_dumpable(false).trying_to("shield the sandbox's init")?;

    let (ours, theirs) = open_streams(order.io).trying_to("open the command's streams")?;
    let open = |path| File::open(path).map(OwnedFd::from).trying_to("open a folder of the sandbox");
    let handles = Handles {
        init: pidfd_open(getpid(), PidfdFlags::empty()).trying_to("open a pidfd")?,
        proc: open("/proc".as_ref())?,
        loopback,
        scratch: order.scratch.iter().map(|path| open(path.as_path())).collect::<Result<_>>()?,
        listeners: order.listen.iter().map(|port| listen(*port)).collect::<Result<_>>()?,
        streams: theirs,
    };

    setrlimit(Resource::RLIMIT_CORE, 0, 0).trying_to("turn off core dumps")?;
    if let Some(most) = order.most_tasks {
        let (_, hard_limit) = getrlimit(Resource::RLIMIT_NPROC).trying_to("limit processes")?;
        let most = most.min(hard_limit);
        setrlimit(Resource::RLIMIT_NPROC, most, most).trying_to("limit processes")?;
    }
    nix::sys::prctl::set_no_new_privs().trying_to("forbid new privileges")?;
    file_rules::apply(&order.grants)?;
    call_filter::apply()?;
    Ok((handles, ours))
}

/// The command's three streams, and the caller's ends. Made here, they belong to the sandbox's user, so that
/// /dev/stdout can be opened by name and a terminal is found in /dev/pts.
fn open_streams(io: Io) -> io::Result<([OwnedFd; 3], Vec<OwnedFd>)> {
    match io {
        Io::Pipes => {
            let (input, output, errors) = (io::pipe()?, io::pipe()?, io::pipe()?);
            let callers = vec![input.1.into(), output.0.into(), errors.0.into()];
            Ok(([input.0.into(), output.1.into(), errors.1.into()], callers))
        }
        Io::Terminal { rows, columns } => {
            let pair = nix::pty::openpty(None, None)?;
            os::resize(&pair.master, rows, columns)?;
            // Unlike the originals, the copies close on exec.
            let commands =
                [pair.slave.try_clone()?, pair.slave.try_clone()?, pair.slave.try_clone()?];
            Ok((commands, vec![pair.master.try_clone()?, pair.master.try_clone()?, pair.master]))
        }
    }
}

fn listen(port: u16) -> Result<OwnedFd> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map(OwnedFd::from).map_err(|cause| {
        let message = format!("cannot listen on port {port} in the sandbox: {cause}");
        Error::new(message, "Use a free port above 1023.")
    })
}

fn spawn(order: &Order, [input, output, errors]: [OwnedFd; 3]) -> std::result::Result<i32, String> {
    let (program, arguments) = order.command.split_first().ok_or("the command is empty")?;
    std::env::set_current_dir(&order.workdir)
        .map_err(|cause| format!("cannot enter {}: {cause}", order.workdir.display()))?;
    // SAFETY: the launcher passed these descriptors on for this one use.
    let cgroups: Vec<File> =
        order.cgroups.iter().map(|number| unsafe { File::from_raw_fd(*number) }).collect();
    let has_terminal = order.io != Io::Pipes;

    let mut command = Command::new(program);
    command.args(arguments).env_clear().envs(&order.env).stdin(input).stdout(output).stderr(errors);
    // SAFETY: this process has one thread, so the child may call anything. TIOCSCTTY takes no pointer.
    unsafe {
        command.pre_exec(move || {
            cgroups.iter().try_for_each(|mut cgroup| cgroup.write_all(b"0"))?;
            SigSet::empty().thread_set_mask()?;
            nix::unistd::setsid()?;
            if has_terminal {
                os::checked(libc::ioctl(0, libc::TIOCSCTTY, 0))?;
            }
            Ok(())
        })
    };
    let child = command.spawn().map_err(|cause| format!("cannot run {program}: {cause}"))?;
    Ok(child.id() as i32)
}

/// One ended child and its code as a shell would give it. `nix` cannot name a real-time signal, hence the bare call.
fn reap() -> Option<(i32, i32)> {
    let mut status = 0;
    // SAFETY: waitpid writes one int, and `status` is one.
    let pid = unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG | libc::__WALL) };
    let code = if libc::WIFSIGNALED(status) {
        128 + libc::WTERMSIG(status)
    } else {
        libc::WEXITSTATUS(status)
    };
    (pid > 0).then_some((pid, code))
}
