//! The `ocx2` program. All of its work is in the library.

fn main() -> std::process::ExitCode {
    ocx2::main()
}
