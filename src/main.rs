fn main() -> std::process::ExitCode {
    ocx2::main()
}
