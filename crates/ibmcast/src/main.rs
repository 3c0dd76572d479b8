//! The `ibmcast` program.

fn main() -> std::process::ExitCode {
    ibmcast::main()
}
