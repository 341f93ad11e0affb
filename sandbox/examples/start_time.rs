//! Times starting `true` in a sandbox beside bare bubblewrap: interleaved runs, medians.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use ocx2_sandbox::{Access, Ending, Io, Limits, Mount, Sandbox};

const RUNS: usize = 101;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    ocx2_sandbox::enter_if_helper();
    let command = ["/bin/true".to_owned()];
    // A workspace under a private folder is the dearest kind for root to mount.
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

    let mut times: [Vec<Duration>; 3] = Default::default();
    for _ in 0..RUNS {
        let mut bare = plain.bare_command(&command)?;
        let began = Instant::now();
        assert!(bare.status()?.success());
        times[0].push(began.elapsed());
        for (sandbox, times) in [&plain, &limited].into_iter().zip(&mut times[1..]) {
            let began = Instant::now();
            assert_eq!(sandbox.start(&command, Io::Pipes)?.wait(|_, _| ())?, Ending::Exited(0));
            times.push(began.elapsed());
        }
    }
    let medians = times.map(|mut times| *times.select_nth_unstable(RUNS / 2).1);
    for (name, median) in ["bare bwrap", "sandbox", "sandbox with limits"].into_iter().zip(medians)
    {
        println!("{name:20} {median:8.2?} {:.2}x", median.div_duration_f64(medians[0]));
    }
    Ok(())
}
