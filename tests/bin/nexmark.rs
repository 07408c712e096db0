//! The binary of `eyewall-nexmark`.

fn main() -> std::process::ExitCode {
    eyewall_nexmark::run_program()
}
