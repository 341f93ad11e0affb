//! Times starting `true` in a sandbox, beside bare bubblewrap and the command given as arguments.
//! The runs are interleaved. Prints one JSON list of milliseconds for each side.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::Instant;

use ocx2_sandbox::{Access, Ending, Io, Limits, Mount, Sandbox};

const RUNS: usize = 41;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    ocx2_sandbox::enter_if_helper();
    let (command, rival) = (["/bin/true".to_owned()], Vec::from_iter(std::env::args().skip(1)));
    // A workspace under a private folder is the slowest kind for root to mount.
    let private = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?;
    let host = private.path().join("work");
    std::fs::create_dir(&host)?;
    let mounts = vec![Mount { host, inside: "/work".into(), access: Access::ReadWrite }];
    let plain = Sandbox { mounts, ..Sandbox::default() };
    let limits = Limits {
        cpu_seconds: Some(9),
        memory_bytes: Some(1 << 30),
        processes: Some(99),
        ..plain.limits
    };
    let limited = Sandbox { limits, ..plain.clone() };
    let served = Sandbox { listen: vec![8080], ..plain.clone() };

    let mut times: [Vec<f64>; 5] = Default::default();
    let since = |began: Instant| began.elapsed().as_secs_f64() * 1e3;
    for _ in 0..RUNS {
        if let [program, arguments @ ..] = &rival[..] {
            let began = Instant::now();
            assert!(Command::new(program).args(arguments).status()?.success());
            times[4].push(since(began));
        }
        // An untimed run comes first, so that no side meets the cold caches that the other command
        // leaves.
        plain.bare_command(&command)?.status()?;
        let mut bare = plain.bare_command(&command)?;
        let began = Instant::now();
        assert!(bare.status()?.success());
        times[0].push(since(began));
        for (sandbox, times) in [&plain, &limited, &served].into_iter().zip(&mut times[1..]) {
            let began = Instant::now();
            assert_eq!(sandbox.start(&command, Io::Pipes)?.wait(|_, _| ())?, Ending::Exited(0));
            times.push(since(began));
        }
    }
    println!("{times:?}");
    Ok(())
}
