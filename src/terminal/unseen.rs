//! Reads a secret that a person types or pipes in.

use std::io::{self, IsTerminal, Read, StdinLock};

use nix::sys::termios::{self, LocalFlags, SetArg};
use zeroize::Zeroizing;

use crate::base::error::{Error, Result};

const LINE_BYTES: usize = 64 << 10;

/// Asks at the terminal. If standard input is no terminal, `piped` reads it.
pub(crate) fn read(
    prompt: &str,
    piped: impl FnOnce(StdinLock<'static>, &mut Vec<u8>) -> io::Result<usize>,
) -> Result<Zeroizing<Vec<u8>>> {
    if io::stdin().is_terminal() {
        return ask(prompt);
    }
    let mut bytes = Zeroizing::new(Vec::new());
    piped(io::stdin().lock(), &mut bytes)?;
    Ok(bytes)
}

/// One line from the terminal, which does not show it.
fn ask(prompt: &str) -> Result<Zeroizing<Vec<u8>>> {
    const CTRL_C: u8 = 3;
    let (input, mut bytes) = (io::stdin(), Zeroizing::new(vec![0; LINE_BYTES]));
    let before = termios::tcgetattr(&input)?;
    let mut silent = before.clone();
    // Signals are turned off too, so that Ctrl-C cannot leave the terminal without its echo.
    silent.local_flags.remove(LocalFlags::ECHO | LocalFlags::ISIG);
    silent.control_chars[termios::SpecialCharacterIndices::VEOL as usize] = CTRL_C;
    termios::tcsetattr(&input, SetArg::TCSAFLUSH, &silent)?;
    eprint!("{prompt}: ");
    let read = input.lock().read(&mut bytes);
    termios::tcsetattr(&input, SetArg::TCSAFLUSH, &before)?;
    eprintln!();
    bytes.truncate(read?);
    if bytes.last() == Some(&CTRL_C) {
        return Err(Error::bad_input("nothing was saved", "run it again when you have the value"));
    }
    Ok(bytes)
}
