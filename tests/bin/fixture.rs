//! The binary of `eyewall-fixture`.

fn main() -> std::process::ExitCode {
    eyewall_fixture::run_program()
}
