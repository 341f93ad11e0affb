fn main() -> std::process::ExitCode {
    ocx2_sandbox::enter_if_helper();
    ocx2::cli::main()
}
